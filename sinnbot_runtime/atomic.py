"""This module replaces a file atomically, so that a reader sees the old content or the new, never a part of either."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 3)  # These are the seconds before each further attempt to replace a file.


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file over `path` when the `with` block ends.

    The file is flushed to disk before the move. If the block raises, the temporary file is removed and `path` is left
    as it was.
    """
    if path.exists() and not path.is_file():  # A device such as /dev/null must not be replaced by a file.
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        _move(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _move(draft: Path, target: Path) -> None:
    """Move `draft` over `target`. Windows refuses while any program has either file open, so a refusal is retried."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)

"""Replacing a file so that a reader sees the old content or the new, never a part of either."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write. It takes the place of `path` once it is on disk, or is removed after an error."""
    if path.exists() and not path.is_file():  # such as the null device, which must stay what it is
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

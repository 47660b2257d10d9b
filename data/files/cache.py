"""What a large load made, kept on disk so that the same load of the same files need not parse them again.

A file counts as unchanged only if its bytes have the checksum that they had when parsed: sizes and times can lie.
An entry that is missing, damaged, stale or cannot be written costs a reading of the files, and nothing else.
"""

import contextlib
import hashlib
import importlib.util
import os
import pickle
import shutil
import threading
import time
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from data.files.disk import File
from sinnbot_runtime import memory
from sinnbot_runtime.folders import cache_folder

SMALLEST = 2**20  # bytes of text. Less is parsed in a few milliseconds
MOST_BYTES, MOST_ENTRIES = 2**31, 100
_SHARE_OF_DISK = 0.25  # of its free space, that one entry may take
_CHUNK = 2**20  # bytes
_LIBRARIES = ("charset_normalizer", "exchange_calendars", "numpy", "openpyxl", "pandas", "pyarrow", "tzdata")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _code() -> str:
    """Stands for all that a file's reading depends on: this package's source, and the libraries as installed."""
    libraries = [Path(spec.origin) for spec in map(importlib.util.find_spec, _LIBRARIES) if spec and spec.origin]
    installed = [(path, path.stat().st_ctime_ns) for path in libraries]
    return _digest(
        (installed, [zlib.crc32(path.read_bytes()) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])
    )


_CODE = _code()  # now, because an upgrade may replace the source while this process runs
_WRITER = "sinnbot cache writer"  # the name of its threads


class Entry:
    """The place of one load. `request` is all that was asked for, apart from what the files hold.

    An entry is a seal and then a pickle. The seal covers the checksums of the files and of the pickle, so it no
    longer fits once a file has changed or the entry is damaged.
    """

    def __init__(self, request: object) -> None:
        self._path = cache_folder() / "loaded" / _digest((request, _CODE))
        self._checksums: dict[Path, tuple[int, int]] = {}

    def note(self, file: File, content: memoryview) -> None:
        """Record the bytes that are being parsed. A second reading of the file might find others."""
        self._checksums[file.name] = len(content), zlib.crc32(content)

    def recall(self, files: list[File]) -> Any:
        """Return what was kept, if it was made from these very files, or else None."""
        wait()
        try:
            with self._path.open("rb") as stream:
                seal = stream.readline()
                for file in files:
                    self.note(file, file.read())
                if seal != self._seal(iter(lambda: stream.read(_CHUNK), b"")):
                    return None
                memory.require(stream.tell(), f"Loading {len(files):,} files")
                stream.seek(len(seal))
                kept = pickle.load(stream)
        except Exception:  # damage can raise anything, and reading the files names any real fault
            return None
        with contextlib.suppress(OSError):
            _mark_used(self._path)
        return kept

    def keep(self, made: object) -> None:
        """Write the entry while the caller goes on. The arrays in `made` are not copied, so they must not change."""
        parts: list[bytes] = []
        pickle.dump(made, SimpleNamespace(write=parts.append), protocol=5)
        threading.Thread(target=self._write, args=[parts], name=_WRITER).start()

    def _seal(self, pickled: Iterable[bytes]) -> bytes:
        checksum = 0
        for part in pickled:
            checksum = zlib.crc32(part, checksum)
        return f"{_digest((sorted(self._checksums.items()), checksum))}\n".encode()

    def _write(self, parts: list[bytes]) -> None:
        draft = self._path.with_name(f"{uuid.uuid4().hex}.draft")
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)
            if _make_room(self._path.parent, sum(memoryview(part).nbytes for part in parts)):
                try:
                    with draft.open("wb") as stream:
                        stream.writelines([self._seal(parts), *parts])
                    _mark_used(draft)
                    draft.replace(self._path)
                finally:
                    draft.unlink(missing_ok=True)


def wait() -> None:
    """Until all that this process has begun to keep is written. Python waits for that before it exits, too."""
    for thread in threading.enumerate():
        if thread.name == _WRITER and thread.is_alive():
            thread.join()


def _mark_used(path: Path) -> None:
    """The file system's own clock is too coarse to tell which of two entries was used last."""
    now = time.time_ns()
    os.utime(path, ns=(now, now))


def _make_room(folder: Path, size: int) -> bool:
    """Removes the entries that were used longest ago until one of this size fits. False if it cannot."""
    if size > min(MOST_BYTES, _SHARE_OF_DISK * shutil.disk_usage(folder).free):
        return False
    entries = sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda each: -each[0].st_mtime_ns)
    for count, (status, path) in enumerate(entries, start=2):
        size += status.st_size
        if size > MOST_BYTES or count > MOST_ENTRIES:
            path.unlink(missing_ok=True)
    return True

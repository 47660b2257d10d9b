"""This module keeps the result of a large load on disk, so that the same load need not parse the same files again.

A file counts as unchanged only if its bytes have the checksum that they had when parsed, because sizes and times can
mislead. An entry that is missing, damaged, stale or cannot be written costs a reading of the files, and nothing else.
"""

import contextlib
import importlib.util
import json
import os
import pickle
import shutil
import threading
import time
import uuid
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from data.readers.files.disk import File
from sinnbot_runtime import memory
from sinnbot_runtime.folders import cache_folder

SMALLEST = 2**20  # a load of fewer bytes of text is not cached, because it takes a few milliseconds
MOST_BYTES = 2**31  # in the whole cache
MOST_ENTRIES = 100
_SHARE_OF_DISK = 0.25  # one entry may take this share of the disk's free space
_LIBRARIES = ("charset_normalizer", "exchange_calendars", "numpy", "openpyxl", "pandas", "pyarrow", "tzdata")


def _digest(parts: Iterable[Any]) -> str:
    """Return a checksum of some buffers. With the standard library's, a cached load takes five times as long."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _code_digest() -> str:
    """Return a digest of all that a file's reading depends on: this package's source, and the installed libraries."""
    libraries = [Path(spec.origin) for spec in map(importlib.util.find_spec, _LIBRARIES) if spec and spec.origin]
    installed = repr([(path, path.stat().st_ctime_ns) for path in libraries]).encode()
    return _digest([installed, *map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))])


_CODE = _code_digest()  # computed now, because an upgrade may replace the source while this process runs
_WRITER = "sinnbot cache writer"  # the name of the threads that write entries


class CacheEntry:
    """The cache's file for one load. `request` is all that was asked for, apart from what the price files hold.

    The file has a line of JSON with sizes and checksums, then a pickle, and then the pickle's arrays as raw bytes.
    """

    def __init__(self, request: object) -> None:
        self._path = cache_folder() / "loaded" / _digest([repr((request, _CODE)).encode()])
        self._checksums: dict[str, str] = {}

    def note(self, file: File, content: memoryview) -> None:
        """Record the checksum of the bytes that are being parsed. A second reading of the file might find others."""
        self._checksums[str(file.name)] = _digest([content])

    def recall(self, files: Collection[File]) -> Any:
        """Return what was cached, if it was made from these very files and is undamaged, or else None."""
        wait()
        try:
            with self._path.open("rb") as stream, ThreadPoolExecutor(1) as other:
                checksums, sizes, checksum = json.loads(stream.readline())
                memory.require(sum(sizes), f"Loading {len(files):,} files")
                present = other.submit(lambda: {str(file.name): _digest([file.read()]) for file in files})
                parts = [np.fromfile(stream, np.uint8, size).data for size in sizes]
                if _digest(parts) != checksum or present.result() != checksums:
                    return None
            kept = pickle.loads(parts[0], buffers=parts[1:])
        except Exception:  # damage can raise anything, and reading the files names any real fault
            return None
        with contextlib.suppress(OSError):
            _mark_used(self._path)
        return kept

    def keep(self, made: object) -> None:
        """Write the entry while the caller goes on. The arrays in `made` are not copied, so they must not change."""
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(made, protocol=5, buffer_callback=arrays.append)
        parts = [memoryview(pickled), *(array.raw() for array in arrays)]
        threading.Thread(target=self._write, args=[parts], name=_WRITER).start()

    def _write(self, parts: list[memoryview]) -> None:
        """Write the entry's file if the cache has room for it. A failure only means that the next load is slow."""
        sizes = [part.nbytes for part in parts]
        header = json.dumps([self._checksums, sizes, _digest(parts)]).encode() + b"\n"
        draft = self._path.with_name(f"{uuid.uuid4().hex}.draft")
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)
            if _make_room(self._path.parent, sum(sizes)):
                try:
                    with draft.open("wb") as stream:
                        stream.writelines([header, *parts])
                    _mark_used(draft)
                    draft.replace(self._path)
                finally:
                    draft.unlink(missing_ok=True)


def wait() -> None:
    """Wait until every cache entry that this process has begun to write is written.

    Python also waits before it exits.
    """
    for thread in threading.enumerate():
        if thread.name == _WRITER and thread.is_alive():
            thread.join()


def _mark_used(path: Path) -> None:
    """Set an entry's time to now, so that it is evicted last. The file system's own clock is too coarse for that."""
    now = time.time_ns()
    os.utime(path, ns=(now, now))


def _make_room(folder: Path, size: int) -> bool:
    """Delete the least recently used entries until a new one of `size` bytes fits. Return False if it never can."""
    if size > min(MOST_BYTES, _SHARE_OF_DISK * shutil.disk_usage(folder).free):
        return False
    entries = sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda each: -each[0].st_mtime_ns)
    for count, (status, path) in enumerate(entries, start=2):
        size += status.st_size
        if size > MOST_BYTES or count > MOST_ENTRIES:
            path.unlink(missing_ok=True)
    return True

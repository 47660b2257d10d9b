"""What a large load made, kept on disk so that the same load of the same files need not parse them again.

A file counts as unchanged only if all its bytes hash as they did when they were parsed: sizes and times can lie.
An entry that is missing, damaged, stale or cannot be written costs a reading of the files, and nothing else.
"""

import contextlib
import importlib.util
import io
import json
import os
import pickle
import shutil
import threading
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from data.files.disk import File
from sinnbot_runtime import memory
from sinnbot_runtime.folders import cache_folder

SMALLEST = 2**20  # bytes of text. Less is parsed in a few milliseconds
MOST_BYTES, MOST_ENTRIES = 2**31, 100
_SHARE_OF_DISK = 0.25  # of its free space, that one entry may take
_LARGE_ARRAY = 2**16  # bytes, from which one is written and read without a copy
_LIBRARIES = ("charset_normalizer", "exchange_calendars", "numpy", "openpyxl", "pandas", "pyarrow", "tzdata")


def _digest(parts: Iterable[Any]) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _code() -> str:
    """Stands for all that a file's reading depends on: this package's source, and the libraries as installed."""
    libraries = [Path(spec.origin) for spec in map(importlib.util.find_spec, _LIBRARIES) if spec and spec.origin]
    installed = repr([(path, path.stat().st_ctime_ns) for path in libraries]).encode()
    return _digest([installed, *map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))])


_CODE = _code()  # now, because an upgrade may replace the source while this process runs
_WRITER = "sinnbot cache writer"  # the name of its threads


class Entry:
    """The place of one load. `request` is all that was asked for, apart from what the files hold."""

    def __init__(self, request: object) -> None:
        self._path = cache_folder() / "loaded" / _digest([repr((request, _CODE)).encode()])
        self._parsed: dict[str, tuple[int, str]] = {}

    def recall(self, files: list[File]) -> Any:
        """What was kept, if it was made from these very files; or else None."""
        wait()
        try:
            with self._path.open("rb") as stream:
                sources, sizes, checksum = json.loads(stream.readline())
                if {name: size for name, (size, _) in sources.items()} != {str(each.name): each.size for each in files}:
                    return None
                memory.require(sum(sizes), f"Loading {len(files):,} files")
                with ThreadPoolExecutor(1) as other:
                    reading = other.submit(_read_parts, stream, sizes, checksum)
                    if any(_digest(file.chunks()) != sources[str(file.name)][1] for file in files):
                        return None
            pickled, *arrays = reading.result()
            kept = pickle.loads(pickled, buffers=arrays)
        except Exception:  # damage can raise anything, and reading the files names any real fault
            return None
        with contextlib.suppress(OSError):
            _mark_used(self._path)
        return kept

    def note(self, file: File, content: memoryview) -> None:
        """Tell it the bytes that are being parsed. A second reading of the file might find others."""
        self._parsed[str(file.name)] = len(content), _digest([content])

    def keep(self, made: object) -> None:
        """Written while the caller goes on, so the arrays in it must not change."""
        arrays: list[memoryview] = []

        def is_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LARGE_ARRAY:
                return True
            arrays.append(buffer.raw())
            return False

        parts = [memoryview(pickle.dumps(made, protocol=5, buffer_callback=is_inside)), *arrays]
        threading.Thread(target=self._write, args=[parts], name=_WRITER).start()

    def _write(self, parts: list[memoryview]) -> None:
        sizes = [part.nbytes for part in parts]
        header = json.dumps([self._parsed, sizes, _digest(parts)]).encode() + b"\n"
        # The checksum finds what a power cut leaves, so nothing waits for the disk.
        draft = self._path.with_name(f"{uuid.uuid4().hex}.draft")
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)
            if _make_room(self._path.parent, len(header) + sum(sizes)):
                try:
                    with draft.open("wb") as stream:
                        stream.writelines([header, *parts])
                    _mark_used(draft)
                    draft.replace(self._path)
                finally:
                    draft.unlink(missing_ok=True)


def wait() -> None:
    """Until all that this process has begun to keep is written. Python waits for that before it exits, too."""
    for thread in threading.enumerate():
        if thread.name == _WRITER and thread.is_alive():
            thread.join()


def _read_parts(stream: io.BufferedReader, sizes: list[int], checksum: str) -> list[memoryview]:
    parts = [np.empty(size, np.uint8).data for size in sizes]
    if list(map(stream.readinto, parts)) != sizes or _digest(parts) != checksum:
        raise ValueError("The entry is damaged.")
    return parts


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

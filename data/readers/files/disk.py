"""Files on disk and in zip archives: which of them are tables, and their bytes."""

import lzma
import os
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from data.history import NoPricesError
from sinnbot_runtime.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".gz", ".parquet", ".zip")
MAX_BYTES = 4 * 2**30  # once unpacked
THREADS = min(os.cpu_count() or 1, 4)  # that read at once
_PACKED = (".xlsx", ".gz", ".parquet")
_USUAL_PACKING, _MAX_PACKING = 3, 100
_ONE_MEMBER_AT_A_TIME = threading.Lock()  # they share their archive's position


class File(NamedTuple):
    name: Path  # one in an archive is named as if that were a folder
    size: int
    member: tuple[zipfile.ZipFile, str] | None = None

    @classmethod
    def at(cls, path: Path) -> "File":
        """One that is not there has no size, and says so when it is read."""
        try:
            return cls(path, path.stat().st_size)
        except OSError:
            return cls(path, 0)

    @property
    def text_size(self) -> int:
        """About how long it is as text."""
        return self.size * _USUAL_PACKING if self.name.name.lower().endswith(_PACKED) else self.size

    def read(self) -> memoryview:
        check_size(self.name, self.size, MAX_BYTES)
        with _errors_of(self.name):
            if self.member is None:
                return np.fromfile(self.name, np.uint8).data  # numpy's large pages fill faster than those of `bytes`
            archive, name = self.member
            try:
                with _ONE_MEMBER_AT_A_TIME:
                    return memoryview(archive.read(name))
            except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError):
                raise NoPricesError(f"{self.name} is damaged, or locked with a password.") from None


def stem(path: PurePath) -> str:
    """BRK.B for BRK.B.csv.gz."""
    name = path.name
    while name[1:].lower().endswith(SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def is_table(name: str) -> bool:
    """Whether a file in a folder or an archive is read. An .xls is, so that it is refused rather than passed over."""
    name = name.lower()
    return name.endswith((*SUFFIXES, ".xls")) and not name.startswith((".", "~$", "readme", "license"))


def files_in(paths: list[Path]) -> list[File]:
    """The files at these paths, with each zip archive replaced by the tables in it."""
    files = []
    for file in map(File.at, paths):
        members = _tables_in(file) if file.name.suffix.lower() == ".zip" else []
        files += members or [file]
    return files


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than its limit of {limit / 2**20:,.0f} MiB. Split it into files.")


def unpacked_limit(size: int, limit: int = MAX_BYTES) -> int:
    """The most that a packed file of this size may hold."""
    return min(limit, max(2**26, _MAX_PACKING * size))


def _tables_in(file: File) -> list[File]:
    """None if the archive is damaged. It stays open for as long as any of them is in use."""
    with _errors_of(file.name):
        try:
            archive = zipfile.ZipFile(file.name)
        except (zipfile.BadZipFile, NotImplementedError):
            return []
    parts = sorted(archive.infolist(), key=lambda part: part.filename)
    check_size(file.name, sum(part.file_size for part in parts), unpacked_limit(file.size))
    return [
        File(file.name / part.filename.lstrip("/"), part.file_size, (archive, part.filename))
        for part in parts
        if not part.is_dir() and is_table(PurePath(part.filename).name)
    ]


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None

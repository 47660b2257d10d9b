"""This module finds the tables among files on disk and in zip archives, and reads their bytes."""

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
MAX_BYTES = 4 * 2**30  # the most that a file may hold once it is unpacked
THREADS = min(os.cpu_count() or 1, 4)  # how many files are read at once
_PACKED = (".xlsx", ".gz", ".parquet")
_USUAL_PACKING = 3  # how many times smaller a packed file is than its text
_MAX_PACKING = 100
_ONE_MEMBER_AT_A_TIME = threading.Lock()  # the members of an archive share one position in its file


class File(NamedTuple):
    """A file on disk, or a member of a zip archive."""

    name: Path  # a member of an archive is named as if the archive were a folder
    size: int
    member: tuple[zipfile.ZipFile, str] | None = None  # the archive, and the member's name in it

    @property
    def text_size(self) -> int:
        """An estimate of the file's size in bytes once it is unpacked to text."""
        return self.size * _USUAL_PACKING if self.name.name.lower().endswith(_PACKED) else self.size

    def read(self) -> memoryview:
        """Return the file's bytes. A file that is too large or cannot be read raises InputError."""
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
    """Return a file's name without the suffixes of tables, such as BRK.B for BRK.B.csv.gz."""
    name = path.name
    while name[1:].lower().endswith(SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def is_table(name: str) -> bool:
    """Whether a file in a folder or an archive should be read.

    An .xls counts, so that it is refused and not ignored.
    """
    name = name.lower()
    return name.endswith((*SUFFIXES, ".xls")) and not name.startswith((".", "~$", "readme", "license"))


def files_in(paths: list[Path]) -> list[File]:
    """Return the files at some paths, with each zip archive replaced by the tables in it."""
    files = []
    for path in paths:
        try:
            file = File(path, path.stat().st_size)
        except OSError:  # the fault is reported when the file is read
            file = File(path, 0)
        members = _tables_in(file) if path.suffix.lower() == ".zip" else []
        files += members or [file]
    return files


def check_size(path: Path, size: int, limit: int) -> None:
    """Refuse a file whose content has more bytes than `limit`."""
    if size > limit:
        raise InputError(f"{path}, once unpacked, is over its limit of {limit / 2**20:,.0f} MiB. Split it into files.")


def unpacked_limit(size: int, limit: int = MAX_BYTES) -> int:
    """Return the most bytes that a packed file of this size may unpack to, so that it cannot fill the memory."""
    return min(limit, max(2**26, _MAX_PACKING * size))


def _tables_in(file: File) -> list[File]:
    """Return the tables in a zip archive, or none if it is damaged. The archive stays open while any is in use."""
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
    """Turn an error of the operating system into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None

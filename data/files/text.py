"""A file, whatever its wrapping, as text."""

import csv
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import charset_normalizer
import pandas as pd

from data.history import NoPricesError
from sinnbot_runtime.errors import InputError

MAX_BYTES = 4 * 2**30  # once unpacked
MAX_WORKBOOK_BYTES = 2**29
MAX_PARQUET_CELLS = 100_000_000
_MAX_PACKING = 100  # prices pack about 4 to 1
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class Text(NamedTuple):
    stream: IO[str]  # can seek back to the start
    head: list[str]  # the first lines
    sheet: str | None = None
    utf8: IO[bytes] | None = None  # the same as bytes, if they are in that encoding


@contextmanager
def texts(path: Path) -> Iterator[list[Text]]:
    """The file's text, or that of each sheet of a workbook."""
    with _errors_of(path), path.open("rb") as file:
        yield _opened(path, file, path.stat().st_size)


@contextmanager
def packed_texts(archive: Path, member: str) -> Iterator[list[Text]]:
    """The same for a file in a zip archive."""
    path = archive / member
    with _errors_of(path):
        try:
            with zipfile.ZipFile(archive) as files:
                content = files.read(member)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, KeyError):
            raise NoPricesError(f"{path} is damaged, or locked with a password.") from None
        yield _opened(path, io.BytesIO(content), len(content))


def packed_files(archive: Path) -> list[str]:
    """The names of the files in a zip archive; none if it is damaged."""
    with _errors_of(archive):
        try:
            with zipfile.ZipFile(archive) as files:
                parts = files.infolist()
        except (zipfile.BadZipFile, NotImplementedError):
            return []
        _limit(archive, sum(part.file_size for part in parts), _unpacked_limit(archive.stat().st_size, MAX_BYTES))
    return sorted(part.filename for part in parts if not part.is_dir())


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (csv.Error, UnicodeError):
        raise NoPricesError(f"{path} is not a table with its cells separated by commas, semicolons or tabs.") from None


def _opened(path: Path, file: IO[bytes], size: int) -> list[Text]:
    _limit(path, size, MAX_BYTES)
    magic = file.read(4)
    file.seek(0)
    if path.suffix.lower() == ".zip":
        raise NoPricesError(f"{path} is damaged, or has no price files in it. An archive in an archive is not read.")
    if magic == b"PK\x03\x04":
        return _sheets(path, file, size)
    if magic == b"PAR1":
        return [_parquet(path, file)]
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or locked Excel workbook. Save it as .xlsx or .csv.")
    return [_decoded(path, _unpacked(path, file, size) if magic[:2] == b"\x1f\x8b" else file)]


def from_frame(frame: pd.DataFrame) -> Text:
    """An index that only counts the rows is left out."""
    counts_rows = frame.index.names == [None] and frame.index.dtype.kind == "i" and frame.index.max() < 10**7
    return written(io.StringIO(frame.to_csv(index=not counts_rows, lineterminator="\n")))


def written(stream: io.StringIO, sheet: str | None = None) -> Text:
    """A table that was written out in memory."""
    return Text(stream, stream.getvalue().split("\n", 200)[:200], sheet)


def _limit(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than its limit of {limit / 2**20:,.0f} MiB. Split it into files.")


def _unpacked_limit(size: int, limit: int) -> int:
    return min(limit, max(2**26, _MAX_PACKING * size))


def _unpacked(path: Path, file: IO[bytes], size: int) -> IO[bytes]:
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=file) as packed:
            while chunk := packed.read(2**20):
                unpacked.write(chunk)
                _limit(path, unpacked.tell(), _unpacked_limit(size, MAX_BYTES))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise NoPricesError(f"{path} is a damaged gzip file.") from None
    unpacked.seek(0)
    return unpacked


def _decoded(path: Path, file: IO[bytes]) -> Text:
    head = file.read(2**12) + b"".join(file.readline(2**20) for _ in range(20))  # lines can be long
    head += file.read(-len(head) % 2)  # UTF-16 comes in pairs of bytes
    matches = charset_normalizer.from_bytes(
        head, steps=1, chunk_size=64, threshold=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    match = matches.best()
    if match is not None and match.encoding == "cp1252":  # which can decode UTF-8 too, wrongly
        match = next((each for each in matches if each.encoding == "utf_8"), match)
    if match is None:
        raise NoPricesError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    file.seek(0)
    utf8 = file if match.encoding == "utf_8" else None
    lines = io.StringIO(str(match).lstrip("\ufeff"), newline=None).read().split("\n")
    return Text(io.TextIOWrapper(file, match.encoding, errors="replace"), lines, None, utf8)


def _sheets(path: Path, file: IO[bytes], size: int) -> list[Text]:
    import openpyxl

    sheets = []
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        _limit(path, unpacked, _unpacked_limit(size, MAX_WORKBOOK_BYTES))
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            stream = io.StringIO()
            csv.writer(stream, lineterminator="\n").writerows(
                [cell.replace("\n", " ") if isinstance(cell, str) else cell for cell in row] for row in sheet.values
            )
            sheets.append(written(stream, sheet.title))
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise NoPricesError(f"{path} is not a readable .xlsx workbook. If it is a zip archive, name it .zip.") from None
    return sheets


def _parquet(path: Path, file: IO[bytes]) -> Text:
    from pyarrow import parquet  # type: ignore[import-untyped]

    try:
        table = parquet.ParquetFile(file)
        if table.metadata.num_rows * table.metadata.num_columns > MAX_PARQUET_CELLS:
            raise InputError(f"{path} holds more than its limit of {MAX_PARQUET_CELLS:,} cells. Split it into files.")
        return from_frame(table.read(use_pandas_metadata=True).to_pandas())
    except InputError:
        raise
    except Exception:  # a damaged footer or metadata can raise anything
        raise NoPricesError(f"{path} is a damaged Parquet file.") from None

"""A file, whatever its wrapping, as text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import charset_normalizer
import pandas as pd

from data.files.disk import check_size, unpacked_limit
from data.history import NoPricesError
from sinnbot_runtime.errors import InputError

MAX_WORKBOOK_BYTES = 2**29
MAX_PARQUET_CELLS = 100_000_000
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_HEAD = re.compile(rb"(?s:.{0,4096})(?:.{0,1048576}\n?){20}")  # some bytes and then some lines, which can be long


class Text(NamedTuple):
    open: Callable[[], IO[str]]  # gives a stream from its start
    head: list[str]  # the first lines
    sheet: str | None = None
    utf8: memoryview | None = None  # the same as bytes, if they are in that encoding


@contextmanager
def texts(path: Path, content: memoryview) -> Iterator[list[Text]]:
    """A file's text, or that of each sheet of a workbook. Text that proves to be no table raises an InputError."""
    try:
        yield _unwrapped(path, content)
    except (csv.Error, UnicodeError):
        raise NoPricesError(f"{path} is not a table with its cells separated by commas, semicolons or tabs.") from None


def from_frame(frame: pd.DataFrame) -> Text:
    """An index that only counts the rows is left out."""
    counts_rows = frame.index.names == [None] and frame.index.dtype.kind == "i" and frame.index.max() < 10**7
    return _written(frame.to_csv(index=not counts_rows, lineterminator="\n"))


def _written(table: str, sheet: str | None = None) -> Text:
    """A table that was written out in memory."""
    return Text(lambda: io.StringIO(table), table.split("\n", 200)[:200], sheet)


def _unwrapped(path: Path, content: memoryview) -> list[Text]:
    if path.suffix.lower() == ".zip":
        raise NoPricesError(f"{path} is damaged, or has no price files in it. An archive in an archive is not read.")
    magic = bytes(content[:4])
    if magic == b"PK\x03\x04":
        return _sheets(path, content)
    if magic == b"PAR1":
        return [_parquet(path, content)]
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or locked Excel workbook. Save it as .xlsx or .csv.")
    return [_decoded(path, _unpacked(path, content) if magic.startswith(b"\x1f\x8b") else content)]


def _unpacked(path: Path, content: memoryview) -> memoryview:
    """isal unpacks three times as fast as zlib."""
    from isal import igzip, isal_zlib

    chunks, size = [], 0
    try:
        with igzip.open(io.BytesIO(content)) as stream:  # type: ignore[no-untyped-call]
            while chunk := stream.read(8 * len(content)):
                chunks.append(chunk)
                size += len(chunk)
                check_size(path, size, unpacked_limit(len(content)))
    except (igzip.BadGzipFile, EOFError, isal_zlib.error):  # type: ignore[misc]
        raise NoPricesError(f"{path} is a damaged gzip file.") from None
    return memoryview(b"".join(chunks))


def _decoded(path: Path, content: memoryview) -> Text:
    length = found.end() if (found := _HEAD.match(content)) else 0
    head = bytes(content[: length + length % 2])  # UTF-16 comes in pairs of bytes
    matches = charset_normalizer.from_bytes(
        head, steps=1, chunk_size=64, threshold=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    match = matches.best()
    if match is not None and match.encoding == "cp1252":  # which can decode UTF-8 too, wrongly
        match = next((each for each in matches if each.encoding == "utf_8"), match)
    if match is None:
        raise NoPricesError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    encoding = "utf_8" if match.encoding == "ascii" else match.encoding  # only the head is known to be ASCII
    utf8 = content if encoding == "utf_8" else None
    lines = io.StringIO(str(match).lstrip("\ufeff"), newline=None).read().split("\n")
    return Text(lambda: io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace"), lines, None, utf8)


def _sheets(path: Path, content: memoryview) -> list[Text]:
    import openpyxl

    file, sheets = io.BytesIO(content), []
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        check_size(path, unpacked, unpacked_limit(len(content), MAX_WORKBOOK_BYTES))
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            stream = io.StringIO()
            csv.writer(stream, lineterminator="\n").writerows(
                [cell.replace("\n", " ") if isinstance(cell, str) else cell for cell in row] for row in sheet.values
            )
            sheets.append(_written(stream.getvalue(), sheet.title))
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise NoPricesError(f"{path} is not a readable .xlsx workbook. If it is a zip archive, name it .zip.") from None
    return sheets


def _parquet(path: Path, content: memoryview) -> Text:
    from pyarrow import parquet  # type: ignore[import-untyped]

    try:
        table = parquet.ParquetFile(io.BytesIO(content))
        if table.metadata.num_rows * table.metadata.num_columns > MAX_PARQUET_CELLS:
            raise InputError(f"{path} holds more than its limit of {MAX_PARQUET_CELLS:,} cells. Split it into files.")
        return from_frame(table.read(use_pandas_metadata=True).to_pandas())
    except InputError:
        raise
    except Exception:  # a damaged footer or metadata can raise anything
        raise NoPricesError(f"{path} is a damaged Parquet file.") from None

"""Unwrap a file: gzipped or plain text and the sheets of a workbook become UTF-8, and Parquet becomes a frame."""

import codecs
import contextlib
import csv
import io
import re
import warnings
import zipfile
import zlib
from pathlib import Path

import charset_normalizer
import pandas as pd

from data.history import NoPricesError
from data.readers.files.disk import check_size, unpacked_limit
from sinnbot_runtime.errors import InputError

MAX_WORKBOOK_BYTES = 2**29
MAX_PARQUET_CELLS = 100_000_000
_CELL_BYTES = 8  # in memory, for a number or a timestamp
_HEAD = re.compile(rb"(?s:.{0,4096})(?:.{0,1048576}\n?){20}")  # some bytes and then some lines, which can be long


def unwrap(path: Path, content: memoryview) -> dict[str, memoryview] | dict[str, pd.DataFrame]:
    """Return the contents of each sheet by its name. A file that is no workbook has one sheet, named ""."""
    if path.suffix.lower() == ".zip":
        raise NoPricesError(f"{path} is damaged, or has no price files in it. An archive in an archive is not read.")
    magic = bytes(content[:4])
    if magic == b"PK\x03\x04":
        return _sheets(path, content)
    if magic == b"PAR1":
        return {"": _parquet(path, content)}
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or locked Excel workbook. Save it as .xlsx or .csv.")
    return {"": _as_utf8(path, _gunzip(path, content) if magic.startswith(b"\x1f\x8b") else content)}


def head_of(content: memoryview) -> bytes:
    """Return the first lines of a text, which are enough to find its encoding and its header."""
    length = found.end() if (found := _HEAD.match(content)) else 0
    return bytes(content[: length + length % 2])  # UTF-16 comes in pairs of bytes


def _as_utf8(path: Path, content: memoryview) -> memoryview:
    # The detector expects prose, and takes rows of numbers for garbled text. So it judges by the header's words.
    match = charset_normalizer.from_bytes(
        head_of(content), steps=1, chunk_size=32, threshold=1, preemptive_behaviour=False
    ).best()
    if match is None:
        raise NoPricesError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")
    if match.encoding not in ("ascii", "utf_8"):
        content = memoryview(str(content, match.encoding, "replace").encode())
    return content[3:] if bytes(content[:3]) == codecs.BOM_UTF8 else content


def _gunzip(path: Path, content: memoryview) -> memoryview:
    limit = unpacked_limit(len(content))
    unpacked = bytearray()
    rest = bytes(content)
    while rest:  # gzip files may be joined end to end
        stream = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        with contextlib.suppress(zlib.error):
            unpacked += stream.decompress(rest, limit + 1)
        check_size(path, len(unpacked), limit)
        if not stream.eof:
            raise NoPricesError(f"{path} is a damaged gzip file.")
        rest = stream.unused_data.lstrip(b"\0")
    return memoryview(unpacked)


def _sheets(path: Path, content: memoryview) -> dict[str, memoryview]:
    import openpyxl

    file = io.BytesIO(content)
    sheets = {}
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
            sheets[sheet.title] = memoryview(stream.getvalue().encode())
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise NoPricesError(f"{path} is not a readable .xlsx workbook. If it is a zip archive, name it .zip.") from None
    return sheets


def _parquet(path: Path, content: memoryview) -> pd.DataFrame:
    from pyarrow import parquet  # type: ignore[import-untyped]

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        unpacked = _CELL_BYTES * file.metadata.num_rows * file.metadata.num_columns
        check_size(path, unpacked, unpacked_limit(len(content), _CELL_BYTES * MAX_PARQUET_CELLS))
        frame: pd.DataFrame = file.read(use_pandas_metadata=True).to_pandas(date_as_object=False)
    except InputError:
        raise
    except Exception:  # a damaged footer or metadata can raise anything
        raise NoPricesError(f"{path} is a damaged Parquet file.") from None
    # A 32-bit float stands for its shortest decimal: the price is 10.1, and not 10.100000381.
    return frame.astype(dict.fromkeys(frame.select_dtypes("float32"), "str"))

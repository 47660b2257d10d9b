"""This module unwraps a file. Plain text, gzipped text and workbooks become UTF-8, and Parquet becomes a frame."""

import codecs
import contextlib
import csv
import io
import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping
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
# The encoding is judged from a sample that never ends inside a character. After its first bytes it goes on in pairs,
# as UTF-16 does, until it meets a separator or a line end.
_SAMPLE = re.compile(rb"(?s).{0,8192}(?:[^\0-/].?){0,100000}")


def unwrap(path: Path, content: memoryview) -> Mapping[str, memoryview | pd.DataFrame]:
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
    return {"": _as_utf8(_gunzip(path, content) if magic.startswith(b"\x1f\x8b") else content)}


def head_of(content: memoryview) -> bytes:
    """Return the first lines of a text, which are enough to find its header."""
    return bytes(content[: next(_HEAD.finditer(content)).end()])


def _as_utf8(content: memoryview) -> memoryview:
    """Convert a text to UTF-8 without a byte order mark. The encoding is detected from the head of the text."""
    head = bytes(content[: next(_SAMPLE.finditer(content)).end()])
    # The detector expects prose, and takes rows of numbers for garbled text. So it ranks the encodings by the first
    # words alone, and lists every encoding that can decode the head, however odd the words look.
    matches = charset_normalizer.from_bytes(
        head, steps=1, chunk_size=32, threshold=math.inf, preemptive_behaviour=False
    )
    # Bytes are hardly ever valid UTF-8 by chance, so its rank does not matter. The exception is UTF-16, with its NULs.
    is_utf8 = b"\0" not in head[:64] and any(match.encoding in ("ascii", "utf_8") for match in matches)
    if not is_utf8:
        content = memoryview(str(content, matches[0].encoding, "replace").encode())
    return content[3:] if bytes(content[:3]) == codecs.BOM_UTF8 else content


def _gunzip(path: Path, content: memoryview) -> memoryview:
    """Unpack a gzip file. One that is damaged is refused, and so is one that would unpack to more than its limit."""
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
    """Convert each sheet of an .xlsx workbook to CSV in UTF-8, so that it can be read like any other text."""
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
    """Read a Parquet file as a frame. One that is damaged or has too many cells is refused."""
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

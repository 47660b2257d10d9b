"""Turn the rows below a header, or the columns of a frame, into Arrow columns. An empty cell is null."""

import contextlib
import io
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import csv as arrow_csv

from data.readers.files.header import Layout, split
from data.readers.files.spelling.cells import EMPTY, Cells, Line
from data.readers.files.spelling.dates import ISO
from data.readers.files.spelling.numbers import proves_point
from sinnbot_runtime.errors import InputError

_THREADED = 2**21  # from this many bytes on, Arrow's threads save more time than they cost


def from_text(body: memoryview, first_row: Line, layout: Layout, source: str) -> tuple[list[Cells], bool]:
    """Parse the CSV rows in `body` into columns, with one row for each line. `first_row` decides the columns' types.

    Also return whether the last line stops in the middle of a row.
    """
    names = list(map(str, range(layout.width)))
    types = dict.fromkeys(names, pa.string()) | dict(zip(names, map(_type_of, first_row), strict=False))
    if np.count_nonzero(np.frombuffer(body, np.uint8) == ord('"')) % 2 == 0:  # Arrow accepts an unclosed quote
        with contextlib.suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                pa.py_buffer(body),
                arrow_csv.ReadOptions(use_threads=len(body) > _THREADED, column_names=names),
                arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=types, null_values=EMPTY, strings_can_be_null=True),
            )
            return table.columns, False
    return _from_irregular_text(bytes(body), layout, source)


def from_series(column: "pd.Series[Any] | pd.Index[Any]") -> Cells:
    """Convert a pandas column to Arrow. Numbers, truth values and times keep their type, and all else becomes text."""
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    is_typed = column.dtype.kind in "fiubM" and not isinstance(column.dtype, pd.SparseDtype)
    return pa.chunked_array([pa.array(column if is_typed else column.astype("str"))])


def _type_of(cell: str) -> pa.DataType:
    """Choose a column's type from its first cell. The column stays text unless that cell can be read only one way."""
    if (iso := ISO.fullmatch(cell)) and not iso["offset"]:
        return pa.timestamp("us")
    return pa.float64() if proves_point(cell) else pa.string()


def _from_irregular_text(body: bytes, layout: Layout, source: str) -> tuple[list[Cells], bool]:
    """Parse CSV rows that Arrow refused, with every column as text. Return what `from_text` returns.

    Unlike Arrow, pandas accepts rows of unequal length, such as footnotes.
    """
    # One column more is read than the header has, because pandas would silently drop a row's surplus cells.
    positions = range(layout.width + 1)
    header = layout.separator.join(map(str, positions)) + "\n"
    try:
        frame = pd.read_csv(
            io.BytesIO(header.encode() + body.replace(b"\0", b"?")),  # pandas would end a cell at a NUL
            sep=layout.separator,
            usecols=list(positions),
            dtype="str",
            index_col=False,
            keep_default_na=False,
            na_values=EMPTY,
            skip_blank_lines=False,  # so that a row's position gives its line
            skipinitialspace=True,
            encoding_errors="replace",
        )
    except pd.errors.ParserError as error:
        fault = "a quotation mark that is never closed" if "EOF inside" in str(error) else "rows that cannot be split"
        raise InputError(f"{source} has {fault}.") from None
    if (overflows := frame.pop(str(layout.width)).str.match(r"\d")).any():
        raise InputError(
            f"{source}, line {layout.skip + 1 + overflows.argmax()}: more cells than the header has. "
            f"A number that contains {layout.separator!r} needs quotation marks."
        )
    last_lines = re.split(r"\r\n?|\n", body[-2000:].decode(errors="replace"))[-2:]
    widths = [len(split(line, layout.separator)) for line in last_lines]
    return [from_series(column) for _, column in frame.items()], 0 < widths[-1] < widths[0] <= layout.width

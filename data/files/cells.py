"""The cells below a header. pandas reads any file; a flawless one goes to Arrow, or in bulk to the scanner."""

import contextlib
import io
import re
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from data.files.schema import Schema, split
from data.files.spelling.numbers import EMPTY, proves_point
from data.files.text import Text
from data.history import TIME, NoPricesError
from sinnbot_runtime.errors import InputError

_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_EARLIEST, _LATEST = np.array(["1700", "2300"], TIME)
_THREADED = 2**21  # bytes


class Cells(NamedTuple):
    columns: dict[int, NDArray[Any]]  # by position: times and floats if the file is clean, else bytes and text
    cut_short: bool  # the last line stops in mid-row, as when a file is still being written


class _Body(io.TextIOBase):
    """The rows, under a header one column too wide: pandas would silently drop a row's surplus cells."""

    def __init__(self, stream: IO[str], schema: Schema) -> None:
        for _ in range(schema.skip):
            stream.readline()
        self.stream = stream
        self.header = schema.separator.join(map(str, range(len(schema.names) + 1))) + "\n"
        self.tail = ""

    def read(self, size: int | None = -1, /) -> str:
        chunk, self.header = self.header or self.stream.read(size or -1), ""
        self.tail = (self.tail + chunk[-2000:])[-2000:]
        return chunk.replace("\0", "\ufffd")  # pandas would end the cell there, and keep half a number


def read_cells(text: Text, schema: Schema, source: str, decimal: str | None, in_bulk: bool = False) -> Cells:
    numeric = {i for group in schema.groups.values() for i in group.values()}
    sample = [split(line, schema.separator) for line in text.head[schema.skip : schema.skip + 10]]
    date = schema.keys["date"]
    # Dates stay bytes, because a Python string for each would cost more than all the rest.
    longest = max((len(row[date]) for row in sample if date < len(row)), default=0)
    keys = dict.fromkeys(schema.keys.values(), "O") | {date: "S32" if longest <= 25 else "S64"}
    is_bare = _has_decimal_points(text, schema, sample, numeric, decimal)
    numeric |= schema.extras.keys()
    first_date = sample[0][date] if is_bare and date < len(sample[0]) else ""
    if first_date and "time" not in schema.keys and text.utf8:
        with contextlib.suppress(pa.ArrowException):
            if cells := _read_flawless(text.utf8, schema, numeric, first_date, in_bulk):
                return cells
    numeric.add(len(schema.names))  # the surplus column
    if is_bare:
        try:
            return _read(text, schema, source, dict.fromkeys(numeric, "f8") | keys)
        except InputError:
            raise
        except ValueError:
            pass  # not every cell is a bare number
    return _read(text, schema, source, dict.fromkeys(numeric, "O") | keys)


def _has_decimal_points(
    text: Text, schema: Schema, sample: list[list[str]], numeric: set[int], decimal: str | None
) -> bool:
    """Whether the first rows prove that mark. Between commas and unquoted, even a price of 1.234 does."""
    if any(proves_point(row[i]) for row in sample for i in numeric if i < len(row)):
        return True
    cells = [(i, cell) for row in sample for i, cell in enumerate(row) if i in numeric and "." in cell]
    volumes = {group.get("volume") for group in schema.groups.values()}
    unquoted = schema.separator == "," and '"' not in "".join(text.head[schema.skip :])
    only_prices = all(i not in volumes and cell.replace(".", "", 1).isdigit() for i, cell in cells)
    return bool(cells) and only_prices and unquoted and decimal != ","


def _read_flawless(
    content: memoryview, schema: Schema, numeric: set[int], first_date: str, in_bulk: bool
) -> Cells | None:
    """The quick way, for full rows of bare numbers in UTF-8. None, or an error of Arrow's, for anything else."""
    date, keys, columns = schema.keys["date"], set(schema.keys.values()), None
    types = dict.fromkeys(keys, "large_binary") | dict.fromkeys(numeric, "double")
    if is_iso := _PLAIN_ISO.fullmatch(first_date):
        types[date] = "timestamp[us]"
    if in_bulk:
        from data.files.scanner import scan

        columns = scan(content, schema.skip, schema.separator, len(schema.names), types)
    columns = columns or _parse(content, schema, types)
    if not columns or not len(dates := columns[date]):
        return None
    if not is_iso:
        width = len(first_date.encode())
        letters = dates.combine_chunks().cast(pa.binary(width)).buffers()[1]
        columns[date] = np.frombuffer(letters, f"S{width}", len(dates)).astype(f"S{width + 1}")
    for i in keys - {date}:
        words = columns[i].combine_chunks().dictionary_encode()
        if "" in (distinct := words.dictionary.cast(pa.large_string()).to_pylist()):
            return None
        columns[i] = np.array(distinct, dtype=object)[words.indices.to_numpy()]
    return Cells(columns, cut_short=False)


def _parse(content: memoryview, schema: Schema, types: dict[int, str]) -> dict[int, Any] | None:
    """As `scan` does, but with Arrow's parser, which also knows exponents and words for an empty cell."""
    if (np.frombuffer(content, np.uint8) == ord('"')).any():
        return None
    named = {str(i): kind for i, kind in types.items()}
    names = list(map(str, range(len(schema.names))))
    table = arrow_csv.read_csv(
        pa.py_buffer(content),
        arrow_csv.ReadOptions(use_threads=len(content) > _THREADED, skip_rows=schema.skip, column_names=names),
        arrow_csv.ParseOptions(delimiter=schema.separator, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=named, include_columns=list(named), null_values=EMPTY),
    )
    columns = {i: table[str(i)] if kind == "large_binary" else table[str(i)].to_numpy() for i, kind in types.items()}
    dates = [columns[i] for i, kind in types.items() if kind == "timestamp[us]"]
    return columns if all(((each >= _EARLIEST) & (each < _LATEST)).all() for each in dates) else None  # NaT fails too


def _read(text: Text, schema: Schema, source: str, kinds: dict[int, str]) -> Cells:
    surplus, symbol = len(schema.names), schema.keys.get("symbol")
    empty = EMPTY if symbol is None else {str(i): [""] if i == symbol else EMPTY for i in kinds}  # NA is a ticker
    body = _Body(text.open(), schema)
    try:
        frame = pd.read_csv(
            body,
            sep=schema.separator,
            usecols=list(kinds),
            dtype={str(i): np.dtype(kind) for i, kind in kinds.items()},
            index_col=False,
            keep_default_na=False,
            na_values=empty,
            skip_blank_lines=False,  # so that a row's position gives its line
            skipinitialspace=kinds[surplus] == "O",
        )
    except pd.errors.ParserError as error:
        fault = "a quotation mark that is never closed" if "EOF inside" in str(error) else "rows that cannot be split"
        raise InputError(f"{source} has {fault}.") from None
    columns = {int(str(name)): np.asarray(cells, kinds[int(str(name))]) for name, cells in frame.items()}
    extra = columns.pop(surplus)
    if not len(extra):
        raise NoPricesError(f"{source} has no rows.")
    for row in np.flatnonzero(extra == extra):  # an empty cell is NaN
        if str(extra[row]).strip()[:1].isdigit():
            raise InputError(
                f"{source}, line {schema.skip + 1 + row}: more cells than the header has. "
                f"A number that contains {schema.separator!r} needs quotation marks."
            )
    widths = [len(split(line, schema.separator)) for line in body.tail.split("\n")[1:][-2:]]
    return Cells(columns, len(widths) == 2 and 0 < widths[1] < widths[0] <= surplus)

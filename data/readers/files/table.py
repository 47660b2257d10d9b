"""The one table reader. It finds a file's header and rows, and reads a column as dates, numbers or words.

It knows nothing of what the columns mean. Prices, series, members and deposits each bring a test for their header,
pick their columns by position, and ask for them here. So every kind of table obeys the same flags.
"""

import contextlib
import csv
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from data.feeds import Source
from data.history import Floats, Mask, NoPricesError, Positions
from data.options import Options
from data.quality.timestamps import Timestamps
from data.readers.files.cells import from_series, from_text
from data.readers.files.disk import files_in
from data.readers.files.header import HeaderTest, find_layout, split
from data.readers.files.spelling.cells import Cells, Line, as_texts, distinct, is_text
from data.readers.files.spelling.dates import STARTS_WITH_DATE, not_a_date, read_dates, with_times
from data.readers.files.spelling.numbers import WrittenNumbers, as_numbers, is_number, proves_point
from data.readers.files.text import head_of, unwrap
from data.timeline import PandasTable
from sinnbot_runtime.errors import InputError

TableSource = Source | PandasTable | pd.Index
T = TypeVar("T")

SAMPLE_ROWS = 100  # the kind of a column is judged from this many rows
# A spreadsheet that expects semicolons saves a line with commas as one cell, and may add empty cells after it.
_STRAY_SEMICOLONS = re.compile(rb"[^;,]*,[^;]*;+\s*")
ROW_NUMBERS = re.compile(r"|#|index|Unnamed: \d+")  # the names of a column that only counts the rows


class TableKind(NamedTuple):
    """What the reader needs to know in order to find one kind of table in a text."""

    is_header: HeaderTest
    description: str  # completes the message "FILE has no ..."


@dataclass(frozen=True)
class Table:
    """The cells of a table, by column, before it is known what the columns mean."""

    source: str  # what messages call the table
    headers: list[Line]  # none, one, or two as yfinance writes them
    columns: list[Cells]
    lines: Positions  # the line number of each row, counted from 1
    options: Options
    is_bare: bool = True  # its cells stand between commas without quotation marks, so none has a decimal comma
    is_cut_short: bool = False  # the last line stops in the middle of a row, as when a file is still being written

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def names(self) -> Line:
        """The name of each column: the last line of the header, or "column 1" and so on if there is no header."""
        return self.headers[-1] if self.headers else [f"column {i + 1}" for i in range(len(self.columns))]

    def where(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        return f"{self.source}, line {self.lines[row]}"

    def take(self, rows: Mask) -> Self:
        """Return the table with only the masked rows, which keep their line numbers."""
        return replace(self, columns=[cells.filter(rows) for cells in self.columns], lines=self.lines[rows])

    def without_last_row(self) -> Self:
        return self.take(self.lines != self.lines[-1])

    def cell(self, row: int, column: int) -> str:
        """Return the text of one cell, or "" if it is empty."""
        return as_texts(self.columns[column].slice(row, 1))[0]

    def sample(self, column: int) -> list[str]:
        """Return the text of a column's first filled cells."""
        return as_texts(self._first_filled(column))

    def _first_filled(self, column: int) -> Cells:
        """Return the first 20 cells of a column that are not empty."""
        return self.columns[column].drop_null()[:20]

    def first_numbers(self, column: int) -> Floats:
        """Return a rough reading of a column's first rows, with NaN wherever there is no number."""
        numbers = as_numbers(self.columns[column][:SAMPLE_ROWS])
        return np.where(np.isinf(numbers), np.nan, numbers)

    def has_numbers(self, column: int) -> bool:
        """Whether a column is empty or holds mostly numbers, to judge by its first filled cells.

        A cell that is no number is read as infinite, so the finite cells are counted against the infinite ones.
        """
        numbers = as_numbers(self._first_filled(column))
        return bool(np.isfinite(numbers).sum() >= np.isinf(numbers).sum())

    def numbers(self, column: int, field: str | None = None) -> tuple[Floats, set[str]]:
        """Read a column as numbers, and also return the currencies that its cells name.

        A number is NaN where its cell is empty, and infinite where the cell is no number. `field` is the column's part
        in a bar, if it has one: a volume is whole, and a split may be written 2:1. Without a field, 4.5% is 4.5 and
        True is 1.
        """
        cells = self.columns[column]
        if not is_text(cells):
            return as_numbers(cells), set()
        expects_point = self.is_bare and field != "volume" and self.options.decimal != ","
        with contextlib.suppress(pa.ArrowInvalid):
            if not (expects_point or any(map(proves_point, as_texts(cells[:10])))):
                cells = cells.cast(pa.int64())  # 1.234 could be a thousand, but whole numbers are beyond doubt
            return cells.cast(pa.float64()).to_numpy(), set()
        written = WrittenNumbers(self.columns[column], field)
        mark = written.proven_mark(self.where) or self.options.decimal or self._proven_mark
        return written.read(mark or written.likely_mark(self.is_bare, self.where)), written.currencies

    @cached_property
    def _proven_mark(self) -> str | None:
        """The decimal mark that the first rows of all columns agree on, if they show one."""
        samples = [WrittenNumbers(cells[:SAMPLE_ROWS], None) for cells in self.columns]
        marks = {mark for sample in samples for mark in sample.proofs}
        return marks.pop() if len(marks) == 1 else None

    def symbols(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Return a code for each row, and the symbol of each code. Every row must have one."""
        codes, symbols = distinct(self.columns[column])
        for code, symbol in enumerate(symbols):
            if not symbol or "\n" in symbol:
                fault = "a quotation mark that is never closed" if symbol else "the row has no symbol"
                raise InputError(f"{self.where(int(np.argmax(codes == code)))}: {fault}.")
        return codes, [symbol.strip('"') for symbol in symbols]

    def rows_by_symbol(self, column: int, key: Callable[[str], str]) -> dict[str, Positions]:
        """Group the rows by symbol. Spellings with an equal `key` are one symbol, named by its commonest spelling."""
        codes, spellings = self.symbols(column)
        usual = {key(spellings[code]): spellings[code] for code in np.bincount(codes).argsort(kind="stable")}
        symbols = pd.CategoricalIndex([usual[key(spelling)] for spelling in spellings])
        return cast(dict[str, Positions], pd.Series(codes).groupby(symbols[codes]).indices)

    def dated(
        self, date: int, time: int | None, values: list[int], in_sequence: bool = True
    ) -> tuple[Self, Timestamps, Self]:
        """Return the rows that have a date, their dates, and the rows that have a value but no date.

        A row has a value if there is a number in one of the columns `values`. Blank lines, footnotes and repeated
        headers have none, and are dropped. A row with a misspelt date is refused.
        """
        order = self.options.date_order
        stamps = read_dates(self.columns[date], order, self.where, in_sequence)
        if time is not None:
            stamps = with_times(stamps, self.columns[time])
        undated = np.isnat(stamps.clock)
        if not undated.any():
            return self, stamps, replace(self, columns=[], lines=self.lines[:0])
        others = self.take(undated)
        has_value = np.zeros(len(others), bool)
        for row, (cell, *cells) in enumerate(zip(*(as_texts(others.columns[i]) for i in (date, *values)), strict=True)):
            has_value[row] = any(map(is_number, cells))
            is_row = any(map(str.isdigit, "".join(cells))) if values else STARTS_WITH_DATE.match(cell)
            if is_row and (cell[:1].isdigit() or (cell and undated.all())):
                written = cell if time is None else f"{cell} {others.cell(row, time)}"
                raise not_a_date(others.where(row), written, order)
        if undated.all():
            raise NoPricesError(f"{self.source} has no rows with a date.")
        return self.take(~undated), stamps.take(~undated), others.take(has_value)


def read_table(source: TableSource, name: str, options: Options, kind: TableKind, read: Callable[[Table], T]) -> T:
    """Apply `read` to the one table in a file or a pandas object. `name` is what messages call a pandas object."""
    if isinstance(source, pd.Index):
        source = source.to_frame(index=False).rename(columns={0: "date"})
    if isinstance(source, PandasTable):
        frame = pd.DataFrame(source).rename(
            columns=lambda label: f"column {label}" if isinstance(label, int) else label
        )
        names = [".".join(map(str, labels)) for labels in frame.columns.to_frame().to_numpy()]
        return read(_table(frame.set_axis(names, axis=1), name, options, kind))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name} must be a file, a Series or a DataFrame, not a {type(source).__name__}.")
    file, *others = files_in([Path(source).expanduser()])
    first, *other_sheets = tables_in(file.name, file.read(), options, kind, read)[0].values()
    if others or other_sheets:
        raise InputError(f"{source} holds several tables. Save the one that you mean as a file of its own.")
    return first


def tables_in(
    path: Path, content: memoryview, options: Options, kind: TableKind, read: Callable[[Table], T]
) -> tuple[dict[str, T], list[InputError]]:
    """Apply `read` to each sheet of a file. Return the results by sheet, and the errors of the other sheets.

    If no sheet can be read, the error of the first is raised.
    """
    sheets = unwrap(path, content)
    results = {}
    errors = []
    for name, sheet in sheets.items():
        try:
            results[name] = read(_table(sheet, f"{path} [{name}]" if len(sheets) > 1 else str(path), options, kind))
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0] if errors else NoPricesError(f"{path} is empty.")
    return results, errors


def from_frame(frame: pd.DataFrame, source: str, options: Options) -> Table:
    """Make a table from a frame. The levels of its index become the first columns, unless they only count the rows."""
    index = frame.index
    counts_rows = index.names == [None] and index.dtype.kind == "i" and not index.max() > 10**7
    levels = [] if counts_rows else [index.get_level_values(n) for n in range(index.nlevels)]
    keys = [str(level.name or "") for level in levels]
    headers = [[*keys, *map(str, frame.columns.get_level_values(n))] for n in range(frame.columns.nlevels)]
    columns = [*map(from_series, levels), *(from_series(column) for _, column in frame.items())]
    return Table(source, headers, columns, np.arange(len(frame)) + 2, options)  # numbered as if under a header


def _table(content: memoryview | pd.DataFrame, source: str, options: Options, kind: TableKind) -> Table:
    """Make a table from one sheet, which is UTF-8 text or a frame. A sheet without rows is refused."""
    try:
        if isinstance(content, pd.DataFrame):
            table = from_frame(content, source, options)
        else:
            table = _from_text(content, source, options, kind)
    except csv.Error:
        raise NoPricesError(f"{source} has no cells separated by commas, semicolons or tabs.") from None
    if not len(table):
        raise NoPricesError(f"{source} has no rows.")
    return table


def _from_text(content: memoryview, source: str, options: Options, kind: TableKind) -> Table:
    """Make a table from UTF-8 text: find its header in the first lines, and parse the rows below the header."""
    raw_lines = head_of(content).splitlines(keepends=True)
    if all(map(_STRAY_SEMICOLONS.fullmatch, raw_lines[:3])):
        content = memoryview(re.sub(rb";+(?=[\r\n]|$)", b"", content))
        raw_lines = head_of(content).splitlines(keepends=True)
    head = [line.decode(errors="replace") for line in raw_lines[: 4 * SAMPLE_ROWS]]
    layout = find_layout(head, kind.is_header)
    if layout is None:
        start = next((line.strip()[:60] for line in head if line.strip()), None)
        fault = f"has no {kind.description}. It starts with {start!r}" if start else "is empty"
        advice = ' If that is garbled, save the file as "CSV UTF-8".' if start and not start.isascii() else ""
        raise NoPricesError(f"{source} {fault}.{advice}")
    body = content[sum(map(len, raw_lines[: layout.skip])) :]
    first_lines = head[layout.skip :] or [""]
    columns, is_cut_short = from_text(body, split(first_lines[0], layout.separator), layout, source)
    lines = np.arange(len(columns[0])) + layout.skip + 1
    is_bare = layout.separator == "," and ',"' not in "".join(first_lines)
    return Table(source, layout.headers, columns, lines, options, is_bare, is_cut_short)

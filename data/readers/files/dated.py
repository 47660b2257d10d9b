"""This module reads a table of dated numbers or events, such as a series or a list of deposits."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from data.columns import plain
from data.history import Floats
from data.options import Options
from data.quality.timestamps import Timestamps
from data.readers.files.columns import field_of, positions_of
from data.readers.files.spelling.cells import Line, as_texts, is_empty
from data.readers.files.spelling.dates import TIME_OF_DAY, is_date, not_a_date
from data.readers.files.spelling.periods import PeriodLabel, period_named
from data.readers.files.table import ROW_NUMBERS, Table, TableKind, TableSource, read_table
from sinnbot_runtime.errors import InputError

NumberColumns = dict[str, Floats]  # by their names in the header

_FEWEST_IN_SEQUENCE = 50  # the order of fewer rows says too little about whether the day or month is first
_PERCENT = re.compile(r"%|percent|\bpct\b|_pct\b", re.IGNORECASE)


@dataclass(frozen=True)
class DatedTable:
    """The rows that have a date, in the source's order. Columns go by their names in the header."""

    rows: Table
    stamps: Timestamps
    date_name: str
    numbers: NumberColumns  # NaN where a cell is empty, and infinite where it is no number
    words: dict[str, int]  # the positions of the other columns
    in_percent: frozenset[str]  # the columns of numbers whose name, cells or file's name say so
    names_periods: bool  # its dates were labels such as 2020-Q1, and are now the last days of those periods
    notes: list[str]  # what the user should know. Those who interpret the table add to it
    undated: Table  # the rows that were left out, which have a value and a word such as Total for their date

    @property
    def source(self) -> str:
        return self.rows.source

    @property
    def filled_numbers(self) -> NumberColumns:
        """The columns of `numbers` in which at least one cell is filled."""
        return {name: values for name, values in self.numbers.items() if not np.isnan(values).all()}


def read_dated(
    source: TableSource, options: Options, name: str = "The frame", date: str | None = None, is_complete: bool = False
) -> DatedTable:
    """Read a table of dated rows.

    `name` is what messages call a frame. `date` names the column of dates, where there are several. A last line
    that lacks cells is taken to be still being written, and is left out, unless the file `is_complete`.
    """

    def read(table: Table) -> DatedTable:
        return _dated_table(table.without_last_row() if table.is_cut_short and not is_complete else table, date)

    return read_table(source, name, options, _KIND, read)


def _names_dates(name: str) -> bool:
    """Whether a heading is a known name for a column of dates, or ends in "date"."""
    return field_of(name) == "date" or plain(name).endswith("date")


def _is_header(names: Line, following: Line) -> bool:
    """Whether a line names a column of dates, and the next line has a date there."""
    under_dates = [
        cell for name, cell in zip(names, following, strict=False) if _names_dates(name) or field_of(name) == "time"
    ]
    return any(cell[:1].isdigit() or is_date(cell) for cell in under_dates) and not any(map(is_date, names))


_KIND = TableKind(_is_header, "rows with a date, such as 2020-01-31")


def _dated_table(table: Table, chosen_date: str | None) -> DatedTable:
    """Read a table's dates, and sort its other columns into numbers and words.

    `chosen_date` names the column of dates, if the user gave it. Labels such as 2020-Q1 become their periods' last
    days.
    """
    names = table.names
    date = _date_column(table, chosen_date)
    time = next((i for i in range(len(names)) if i != date and _is_mostly(TIME_OF_DAY.match, table, i)), None)
    others = [
        i for i, name in enumerate(names) if i not in (date, time) and not (i < date and ROW_NUMBERS.fullmatch(name))
    ]
    numeric = [i for i in others if field_of(names[i]) != "symbol" and table.has_numbers(i)]  # 7203 is a symbol
    if len({names[i].casefold() for i in numeric}) < len(numeric):
        raise InputError(f"{table.source} has two columns of one name. Remove or rename one.")
    notes: list[str] = []
    if names_periods := _is_mostly(period_named, table, date):
        table = _with_last_days(table, date, notes)
    table, stamps, lost = table.dated(date, time, numeric, len(table) >= _FEWEST_IN_SEQUENCE)
    _refuse_lost_rows(lost, date)
    if len(lost):
        notes.append(f"{lost.where(0)}: {lost.cell(0, date)[:40]!r} is not a date, so such rows are left out.")
    file_name = Path(table.source).name
    return DatedTable(
        table,
        stamps,
        names[date],
        {names[i]: table.numbers(i)[0] for i in numeric},
        {names[i]: i for i in others if i not in numeric},
        frozenset(names[i] for i in numeric if _PERCENT.search(" ".join([names[i], file_name, *table.sample(i)]))),
        names_periods,
        notes,
        lost,
    )


def _refuse_lost_rows(lost: Table, date: int) -> None:
    """Refuse a row that has a value but no date. A row with a word such as Total for its date is passed over."""
    for row in range(len(lost)):
        if not (cell := lost.cell(row, date)):
            raise InputError(f"{lost.where(row)}: the row has no date.")
        if sum(map(str.isdigit, cell)) > 4:  # more digits than the year in "Total 2024"
            raise not_a_date(lost.where(row), cell, lost.options.date_order)


def _is_mostly(test: Callable[[str], object], table: Table, column: int) -> bool:
    """Whether more than half of the first filled cells of a column pass a test."""
    cells = [cell for cell in table.sample(column) if not is_empty(cell)]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _date_column(table: Table, chosen: str | None) -> int:
    """Return the position of the column of dates: the `chosen` one, or else the only one that looks like dates.

    A table with several is refused, because the wrong one could show a value before it was known.
    """
    names = table.names
    if chosen is not None:
        positions = positions_of(names, {"date": chosen})
        if not positions:
            raise InputError(f"{table.source} has no column {chosen!r}. Its columns are: {', '.join(names[:12])}.")
        return positions["date"]
    named = [i for i, name in enumerate(names) if _names_dates(name)]
    dates = [
        i
        for i in range(len(names))
        if _is_mostly(is_date, table, i) or (i in named and _is_mostly(str.isdigit, table, i))
    ]
    dates = dates or named or [i for i, name in enumerate(names) if field_of(name) == "time"] or [0]
    if len(dates) > 1:
        raise InputError(
            f"{table.source} has several columns of dates: {', '.join(names[i] for i in dates)}. "
            f"Say which is the day on which a row became known, "
            f"as in {Path(table.source).name},date={names[dates[-1]]}."
        )
    return dates[0]


def _with_last_days(table: Table, date: int, notes: list[str]) -> Table:
    """Replace each label of a period, such as 2020-Q1, by the last day of that period.

    Publishers often add yearly figures to a table of months or quarters. Only the shortest periods are kept.
    """
    labels = as_texts(table.columns[date])
    periods = [period_named(label) or PeriodLabel(label, months=0) for label in labels]
    months = np.array([period.months for period in periods])
    is_longer = months > months[months > 0].min()
    if is_longer.any():
        row = int(is_longer.argmax())
        notes.append(
            f"{table.where(row)}: {labels[row]} is a longer period than the others, so such rows are left out."
        )
    columns = list(table.columns)
    columns[date] = pa.chunked_array([[period.last_day for period in periods]])
    return replace(table, columns=columns).take(~is_longer)

"""Any table of dated numbers or events, read with the same cells, dates and numbers as prices are."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.columns import field_of, plain
from data.files.cells import read_cells
from data.files.disk import files_in
from data.files.schema import CLOCK, ROW_NUMBERS, SEPARATORS, STARTS_WITH_DATE, Schema, split
from data.files.spelling.dates import not_a_date, read_dates, read_unordered_dates, with_times
from data.files.spelling.numbers import Column, as_numbers, is_empty, read_numbers
from data.files.spelling.periods import as_last_days, last_day
from data.files.text import Text, from_frame, texts
from data.history import TIME, Floats
from data.options import Options
from data.quality.timestamps import Timestamps
from sinnbot_runtime.errors import InputError

TableSource = str | os.PathLike[str] | pd.DataFrame | pd.Series | pd.Index

_FEWEST_IN_SEQUENCE = 50  # of fewer rows, the order says too little about day first or month first
_PERCENT = re.compile(r"%|percent|\bpct\b|_pct\b", re.IGNORECASE)


@dataclass(frozen=True)
class DatedTable:
    """The rows that have a date, in the source's order. Columns go by their names in the header."""

    source: str
    stamps: Timestamps
    date_name: str
    numbers: dict[str, Floats]  # NaN where a cell is empty, and infinite where it is no number
    words: dict[str, NDArray[Any]]  # the other columns; NaN where a cell is empty
    in_percent: frozenset[str]  # the columns of numbers whose name, cells or file's name say so
    lines: NDArray[np.intp]
    names_periods: bool  # its dates were labels such as 2020-Q1, and are now the last days of those

    def where(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"


def read_dated(source: TableSource, options: Options, name: str = "The frame", date: str | None = None) -> DatedTable:
    """`name` is what messages call a frame. `date` names the column of dates, where there are several."""
    if isinstance(source, pd.DataFrame | pd.Series | pd.Index):
        return _read([from_frame(_as_frame(source))], name, options, date)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name} must be a file, a Series or a DataFrame, not a {type(source).__name__}.")
    file, *others = files_in([Path(source).expanduser()])
    if others:
        raise InputError(f"{source} holds several tables. Unpack it, and name one.")
    with texts(file.name, file.read()) as sheets:
        return _read(sheets, str(source), options, date)


def _as_frame(source: pd.DataFrame | pd.Series | pd.Index) -> pd.DataFrame:
    if isinstance(source, pd.Index):
        return source.to_frame(index=False).rename(columns={0: "date"})
    frame = pd.DataFrame(source)
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([".".join(map(str, labels)) for labels in frame.columns], axis=1)
    flags = frame.select_dtypes(["bool", "boolean"]).columns
    frame = frame.astype(dict.fromkeys(flags, float))
    # Numbered columns would pass for a row of numbers.
    return frame.rename(columns=lambda label: label if isinstance(label, str) else f"column {label}")


def _read(sheets: list[Text], source: str, options: Options, date: str | None) -> DatedTable:
    found = [(text, layout) for text in sheets if (layout := _layout(text.head))]
    if not found:
        start = next((line.strip()[:60] for text in sheets for line in text.head if line.strip()), None)
        if start is None:
            raise InputError(f"{source} is empty.")
        raise InputError(f"{source} has no rows with a date, such as 2020-01-31. It starts with {start!r}.")
    if len(found) > 1:
        raise InputError(f"{source} has dated rows on {len(found)} sheets. Save the one that you mean as a file.")
    text, (separator, skip, names) = found[0]
    first_rows = [split(line, separator) for line in text.head[skip:][:200]]
    sample = [row for row in first_rows if _is_dated(row, names)]
    keys = _keys(names, sample, source, date)
    others = [i for i, name in enumerate(names) if i not in keys.values() and not _counts_rows(name, i, keys["date"])]
    as_text = keys | {str(i): i for i in others}  # what is a number shows only once all of a column is read
    cells, cut_short = read_cells(text, Schema(separator, skip, names, as_text, {}), source, options.decimal)
    lines = np.arange(len(cells[keys["date"]])) + skip + 1
    if cut_short and sample and len(sample[0]) == len(names) and all(len(row) == len(names) for row in sample[:-1]):
        cells, lines = {i: column[:-1] for i, column in cells.items()}, lines[:-1]  # it is still being written
    last_days = as_last_days(cells[keys["date"]])
    if last_days is not None:
        cells[keys["date"]] = last_days
    stamps = _stamps(cells, keys, options.date_order, lambda row: f"{source}, line {lines[row]}")
    dated = ~np.isnat(stamps.clock)
    for row in np.flatnonzero(~dated):
        cell = cells[keys["date"]][row].decode(errors="replace").strip()
        filled = [str(cells[i][row]) for i in others if isinstance(cells[i][row], str)]
        if cell[:1].isdigit() and (filled or STARTS_WITH_DATE.match(cell)):
            raise not_a_date(f"{source}, line {lines[row]}", cell, options.date_order)
        if not cell and np.isfinite(as_numbers(filled)).any():
            raise InputError(f"{source}, line {lines[row]}: the row has no date.")
    if not dated.any():
        raise InputError(f"{source} has no rows with a date.")
    lines = lines[dated]
    columns = {i: cells[i][dated] for i in others}
    bare = separator == "," and ',"' not in "".join(text.head[skip:])
    numbers, percent = _numbers(columns, names, options.decimal, bare, lambda row: f"{source}, line {lines[row]}")
    if len({names[i].casefold() for i in numbers}) < len(numbers):
        raise InputError(f"{source} has two columns of one name. Remove or rename one.")
    return DatedTable(
        source,
        stamps.take(dated),
        names[keys["date"]],
        {names[i]: values for i, values in numbers.items()},
        {names[i]: values for i, values in columns.items() if i not in numbers},
        frozenset(names[i] for i in numbers if i in percent or _PERCENT.search(f"{names[i]} {Path(source).name}")),
        lines,
        last_days is not None,
    )


def _layout(head: list[str]) -> tuple[str, int, list[str]] | None:
    """The separator, the number of lines above the first row, and the names of the columns."""
    lines = [(n, line) for n, line in enumerate(head) if any(map(str.isalnum, line)) and not line.startswith("# ")]
    separator = next((mark for mark in SEPARATORS if 2 * sum(mark in line for _, line in lines) > len(lines)), None)
    if separator is None:  # a few rows under a long title, or only one column
        separator = next((mark for mark in SEPARATORS if any(mark in line for _, line in lines[-2:])), ",")
    rows = [(n, split(line, separator)) for n, line in lines]
    for k, (n, names) in enumerate(rows[:-1]):
        is_header = any(map(_names_dates, names)) and not any(map(_is_date, names))
        if is_header and _is_dated(rows[k + 1][1], names):
            return separator, n + 1, names
    dated = [k for k, (_, row) in enumerate(rows) if _is_dated(row, [])]
    if not dated:
        return None
    first = next(k for k in dated if _shape(rows[k][1]) == _shape(rows[dated[len(dated) // 2]][1]))
    n, row = rows[first]
    if first and len(names := rows[first - 1][1]) >= len(row) and not _is_dated(names, []):
        return separator, n, names
    return separator, n, [f"column {i + 1}" for i in range(max(len(rows[k][1]) for k in dated))]


def _shape(row: list[str]) -> int:
    """Where a row's first date stands, which tells it from a title such as "Exported,2024-01-31"."""
    return next((i for i, cell in enumerate(row) if _is_date(cell)), 0)


def _names_dates(name: str) -> bool:
    return field_of(name) == "date" or plain(name).endswith("date")


def _is_date(cell: str) -> bool:
    """Beyond doubt: 20240131 could be a volume."""
    return bool(STARTS_WITH_DATE.match(cell) or last_day(cell)) and np.isnan(as_numbers([cell])[0])


def _is_dated(row: list[str], names: list[str]) -> bool:
    named = [cell for cell, name in zip(row, names, strict=False) if _names_dates(name) or field_of(name) == "time"]
    if any(cell[:1].isdigit() for cell in named) or (row and (STARTS_WITH_DATE.fullmatch(row[0]) or last_day(row[0]))):
        return True
    return any(map(_is_date, row))


def _keys(names: list[str], sample: list[list[str]], source: str, chosen: str | None) -> dict[str, int]:
    """The positions of the date and, if there is one, the time of day."""

    def mostly(test: Callable[[str], Any], i: int) -> bool:
        cells = [row[i] for row in sample[:20] if i < len(row) and not is_empty(row[i])]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    clocks = [i for i in range(len(names)) if mostly(CLOCK.match, i)]
    named = [i for i, name in enumerate(names) if _names_dates(name)]
    dates = [i for i in range(len(names)) if mostly(_is_date, i) or (i in named and mostly(str.isdigit, i))]
    dates = dates or named or [i for i, name in enumerate(names) if field_of(name) == "time"] or [0]
    if chosen is not None:
        dates = [i for i, name in enumerate(names) if name.casefold() == chosen.casefold()][:1]
        if not dates:
            raise InputError(f"{source} has no column {chosen!r}. Its columns are: {', '.join(names[:12])}.")
    if len(dates) > 1:
        raise InputError(
            f"{source} has several columns of dates: {', '.join(names[i] for i in dates)}. "
            f"Say which is the day on which a row became known, as in {Path(source).name},date={names[dates[-1]]}."
        )
    times = [i for i in clocks if i != dates[0]]
    return {"date": dates[0], "time": times[0]} if times else {"date": dates[0]}


def _counts_rows(name: str, position: int, date: int) -> bool:
    return bool(ROW_NUMBERS.fullmatch(name)) and position < date


def _stamps(
    cells: dict[int, NDArray[Any]], keys: dict[str, int], order: str | None, where: Callable[[int], str]
) -> Timestamps:
    dates = cells[keys["date"]]
    if dates.dtype == TIME:
        return Timestamps(dates)
    stamps = read_dates(dates, order, where)
    if 0 < len(rows := np.flatnonzero(~np.isnat(stamps.clock))) < _FEWEST_IN_SEQUENCE:
        read_unordered_dates([cell.decode(errors="replace") for cell in dates[rows]], order, lambda k: where(rows[k]))
    return with_times(stamps, cells[keys["time"]]) if "time" in keys else stamps


def _numbers(
    cells: dict[int, NDArray[Any]], names: list[str], decimal: str | None, bare: bool, where: Callable[[int], str]
) -> tuple[dict[int, Floats], set[int]]:
    """The columns that are mostly numbers, and those of them that are written with a percent sign."""
    columns, percent = {}, set()
    for i, written in cells.items():
        if field_of(names[i]) == "symbol":  # 7203 is a symbol in Tokyo
            continue
        column = Column(written, in_series=True)
        readable = np.isfinite(column.read["."]) | np.isfinite(column.read[","])
        if readable[column.codes].sum() >= (~readable & np.isinf(column.read["."]))[column.codes].sum():
            columns[i] = column
            if any("%" in text for text in column.texts):
                percent.add(i)
    return read_numbers(columns, set(), decimal, bare, where), percent

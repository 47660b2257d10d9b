"""From a user's file or frame to a named series."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.columns import plain, symbol_key
from data.history import TIME, Floats, Times, label, some
from data.options import Options
from data.quality.timestamps import in_zone, is_intraday, says_utc, trading_dates, utc_times
from data.readers.files.columns import field_of, find_columns
from data.readers.files.dated import DatedTable, read_dated
from data.readers.files.spelling.cells import distinct
from data.readers.files.table import Table, TableSource
from data.series.observations import MARKET, Observations, SymbolObservations, staleness
from data.series.table import SeriesSources as SeriesSources
from data.timeline import Timeline
from data.times import WEEK, period_of
from sinnbot_runtime.errors import InputError, unknown_name_error

LONGEST_DELAY = 3660  # days
_PERIOD_HEADER = re.compile(r"fiscal|(period|quarter|month|year)[\W_]?(end|start|begin)", re.IGNORECASE)
_USUAL_CLOSE = np.timedelta64(16, "h")
UNITS = ("percent", "fraction")


@dataclass(frozen=True, eq=False)
class SeriesSource:
    """A table and how to take it. As text it is `FILE,delay=0,column=Close`, and in Python also a dict."""

    source: TableSource
    delay: int | None = None  # days from a date to the first close at which it is known. By default, the next day
    ahead: int = 0  # days for which the dates are known in advance
    column: str | None = None
    date: str | None = None  # the column of dates, where there are several
    unit: str | None = None  # of a rate of interest
    stale_after: int | None = None  # days without a new date. By default, somewhat more than is usual for it

    @classmethod
    def of(cls, given: Any) -> SeriesSource:
        if isinstance(given, SeriesSource):
            return given
        settings = dict(given) if isinstance(given, Mapping) else {"source": given}
        while isinstance(text := settings.get("source"), str) and (match := _SETTING.fullmatch(text)):
            settings |= {"source": match[1], match[2]: match[3].strip()}
        names = [each.name for each in fields(cls)]
        for name in settings.keys() - names:
            raise unknown_name_error("setting of a series", str(name), names)
        if "source" not in settings:
            raise InputError("A series that is given as a table of settings needs a `source`: its file or frame.")
        for name in {"delay", "ahead", "stale_after"} & settings.keys():
            if not (str(settings[name]).isdecimal() and int(settings[name]) <= LONGEST_DELAY):
                raise InputError(
                    f"A series' {name} is a whole number of days from 0 to {LONGEST_DELAY}, not {settings[name]!r}."
                )
            settings[name] = int(settings[name])
        if settings.get("unit") not in (None, *UNITS):
            raise unknown_name_error("unit", str(settings["unit"]), UNITS)
        return cls(**settings)

    @property
    def path(self) -> Path | None:
        return None if isinstance(self.source, pd.DataFrame | pd.Series | pd.Index) else Path(str(self.source))


_SETTING = re.compile(r"(.+),\s*([a-z_]+)=([^,=/\\]*)", re.DOTALL)


class Read(NamedTuple):
    series: dict[str, Observations]
    notes: list[str]
    in_utc: bool  # its times of day are known to be UTC


def named_sources(given: SeriesSources) -> dict[str, SeriesSource]:
    if isinstance(given, pd.DataFrame | pd.Series | Path) or not isinstance(given, Iterable):
        raise InputError('Each series needs a name: write series={"NAME": source}.')
    if isinstance(given, Mapping):
        pairs = [(str(name), source) for name, source in given.items()]
    else:
        pairs = [_name_and_file(str(text)) for text in ([given] if isinstance(given, str) else given)]
    sources: dict[str, SeriesSource] = {}
    for name, source in pairs:
        if name.casefold() in map(str.casefold, sources):
            raise InputError(f"Two series are named {name}. Give each its own name.")
        sources[name] = SeriesSource.of(source)
    return sources


def _name_and_file(text: str) -> tuple[str, str]:
    name, _, file = (part.strip() for part in text.partition("="))
    if not name or not file or "," in name:
        raise InputError(f"Write --series NAME=FILE, such as vix=vix.csv, not {text!r}.")
    return name, file


def read_all_series(
    sources: Mapping[str, SeriesSource], symbols: Sequence[str], timeline: Timeline, options: Options
) -> tuple[dict[str, Observations], list[str]]:
    """Every series, fit for the timeline, and what a reader of any result should know about them."""
    series: dict[str, Observations] = {}
    notes: list[str] = []
    for name, source in sources.items():
        read = read_series(name, source, symbols, options)
        first = next(iter(read.series.values()))
        if first.timed and timeline.intraday and read.in_utc != timeline.in_utc:
            has, lacks = (name, "the bars") if read.in_utc else ("the bars", name)
            raise InputError(
                f"The times of {has} have a zone and those of {lacks} do not, so they cannot be lined up. "
                "Pass --zone with the zone of the times that give none, such as --zone America/New_York."
            )
        series |= read.series
        notes += read.notes
        if behind := staleness(first, timeline.days[-1]):
            notes.append(f"The series {name} {behind}, so the later bars see nothing newer.")
        elif not any((first.announced(each, timeline) < len(timeline.times)).any() for each in first.records.values()):
            notes.append(f"Nothing in the series {name} is known by the last bar.")
    doubts = dict.fromkeys(each.doubt for each in series.values() if each.doubt)
    return series, [*doubts, *notes]


def read_series(name: str, given: SeriesSource, symbols: Sequence[str], options: Options) -> Read:
    """The series `name`, and `name.column` for each column if the table has several. Only `symbols` are kept."""
    table = read_dated(given.source, options, f"The series {name}", given.date)
    days, times, timed, in_utc = _dates(name, table, given.delay, options)
    notes = list(table.notes)
    numbers = _chosen_numbers(table, given.column, notes)
    symbol_column = _symbol_column(table, symbols)
    if not numbers and (ignored := [column for column in table.words if column != symbol_column]):
        notes.append(f"{table.source} has no numbers, so each row is an event, whatever is under {some(ignored)}.")
    delay, doubt = given.delay, ""
    if delay is None:
        delay = 0 if given.ahead and not numbers else 1
        if numbers and not timed:
            days, doubt = _slower_dates(name, table, days)
    blank = Observations(
        {}, delay, given.ahead, timed, not numbers, stale_after=given.stale_after, doubt=doubt, source=table.source
    )
    series = {}
    for key, (column, parts) in _parts(name, table, numbers, symbol_column, symbols, notes).items():
        records = {symbol: _record(table.rows, days, times, *part, given) for symbol, part in parts.items()}
        series[key] = replace(blank, records=records, unit=given.unit or _unit(records, column in table.in_percent))
    if MARKET not in records and (lacking := [symbol for symbol in symbols if symbol not in records]):
        notes.append(f"The series {name} has nothing for {len(lacking):,} of the symbols: {some(lacking)}.")
    return Read(series, notes, in_utc)


def _chosen_numbers(table: DatedTable, chosen: str | None, notes: list[str]) -> dict[str, Floats]:
    """Return the columns that have values, or the chosen one. A cell that is no number becomes NaN, with a note."""
    numbers = {column: values for column, values in table.numbers.items() if not np.isnan(values).all()}
    if table.numbers and not numbers and not table.words:
        raise InputError(f"{table.source} has no values in {some(list(table.numbers))}.")
    if chosen is not None:
        known = list(numbers)
        numbers = {column: numbers[column] for column in known if column.casefold() == chosen.casefold()}
        if not numbers:
            raise unknown_name_error(f"column of numbers in {table.source}:", chosen, known)
    for column, values in numbers.items():
        if len(unreadable := np.flatnonzero(np.isinf(values))):
            more = f" So too {len(unreadable) - 1:,} more." if len(unreadable) > 1 else ""
            notes.append(f"{table.rows.where(unreadable[0])}: left out for a {column} that is not a number.{more}")
            numbers[column] = np.where(np.isinf(values), np.nan, values)
    return numbers


def _parts(
    name: str,
    table: DatedTable,
    numbers: dict[str, Floats],
    symbol_column: str | None,
    symbols: Sequence[str],
    notes: list[str],
) -> dict[str, tuple[str, dict[str, tuple[NDArray[np.intp], Floats]]]]:
    """For each series in a table, return the name of its column, and each symbol's rows and column of values."""
    rows = {MARKET: np.arange(len(table.rows))}
    if symbol_column is not None:
        rows = _rows_by_symbol(name, table.rows, table.words[symbol_column], symbols, bool(numbers), notes)
    elif len(numbers) > 1 and not _are_bars(numbers) and (columns := _matching(numbers, symbols)):
        return {name: ("", {symbol: (rows[MARKET], numbers[column]) for symbol, column in columns.items()})}
    return {
        key: (column, {symbol: (own, values) for symbol, own in rows.items()})
        for key, (column, values) in _named_columns(name, numbers or {"": np.ones(len(table.rows))}).items()
    }


def _are_bars(columns: Iterable[str]) -> bool:
    """Whether columns are the prices of bars. An open alone does not show it, because OPEN is a ticker too."""
    return {"open", "close"} <= find_columns(list(columns)).keys()


def _unit(records: Mapping[str, SymbolObservations], says_percent: bool) -> str | None:
    """No rate is over 100% a year. The unit is settled here, so that it cannot depend on how much has been seen."""
    return "percent" if says_percent or any((np.abs(each.values) > 1).any() for each in records.values()) else None


def _dates(name: str, table: DatedTable, delay: int | None, options: Options) -> tuple[Times, Times, bool, bool]:
    """Each row's day and time, whether the times count, and whether they are UTC."""
    stamps = table.stamps
    if zone := says_utc(table.date_name, stamps) or options.zone_of(name):
        stamps = in_zone(stamps, zone, table.source)
    days = stamps.clock.astype("datetime64[D]").astype(TIME)
    # One stamp a day may well be a daily close that is stamped with its session's start.
    if is_intraday(stamps) or (delay == 0 and (days != stamps.clock).any()):
        if delay == 0:  # what comes after the close is not known by it
            days = np.where(stamps.clock - days > _USUAL_CLOSE, days + np.timedelta64(1, "D"), days)
        return days, utc_times(stamps), True, stamps.offset is not None
    days = np.maximum(days, trading_dates(stamps, np.ones(len(days), bool)))
    return days, days + (stamps.clock - stamps.clock.astype("datetime64[D]")), False, False


def _slower_dates(name: str, table: DatedTable, days: Times) -> tuple[Times, str]:
    """For a series without a stated delay: its days, and any doubt that they are those on which it became known."""
    wait = f"Give the days until each came out, as in {name}=FILE,delay=45, or delay=1 if the dates are those days."
    if _PERIOD_HEADER.search(table.date_name) and not table.names_periods:
        raise InputError(f"{table.source} is dated by {table.date_name}, not by when its figures came out. {wait}")
    if table.names_periods:
        return (
            days,
            f"The series {name} is taken as known the day after each period ends, which may be too soon. {wait}",
        )
    period = period_of(np.unique(days))
    if period is None:
        return days, ""
    day = np.timedelta64(1, "D")
    on_sundays = period is WEEK and (pd.DatetimeIndex(days).day_of_week == 6).mean() > 0.5
    dated = days + day * int(on_sundays)
    numbers = period.number(dated)
    if _are_bars(table.numbers):  # a bar is known once it has closed
        return period.start(numbers + 1) - day, ""
    if np.median(dated - period.start(numbers)) <= day * (0 if period is WEEK else 2):
        raise InputError(
            f"{table.source} is dated at the start of each {period.name}, before it could be known. {wait}"
        )
    return days, (
        f"The series {name} has a value a {period.name}, each taken as known the day after its date. If a date only "
        f"names the {period.name} that it describes, that is look-ahead, and no check can find it. {wait}"
    )


def _named_columns(name: str, numbers: Mapping[str, Floats]) -> dict[str, tuple[str, Floats]]:
    """The name alone stands for the only column, or for the close."""
    columns = list(numbers)
    named = {f"{name}.{column}": column for column in columns} if len(columns) > 1 else {name: columns[0]}
    if (close := find_columns(columns).get("close")) is not None:
        named = {name: columns[close]} | named
    return {key: (column, numbers[column]) for key, column in named.items()}


def _matching(written: Iterable[Any], symbols: Sequence[str]) -> dict[str, Any]:
    """How the table writes each of the symbols that it has."""
    spellings = {symbol_key(str(each)): each for each in written}
    return {symbol: spellings[symbol_key(symbol)] for symbol in symbols if symbol_key(symbol) in spellings}


def _symbol_column(table: DatedTable, symbols: Sequence[str]) -> str | None:
    """The one that holds our symbols, or else one that is named so. A Name may be that of an event."""
    named = [name for name in table.words if field_of(name) == "symbol" and plain(name) != "name"]
    holding = [
        name
        for name in (*named, *table.words)
        if _matching(distinct(table.rows.columns[table.words[name]])[1], symbols)
    ]
    return next(iter(holding or named), None)


def _rows_by_symbol(
    name: str, table: Table, column: int, symbols: Sequence[str], has_numbers: bool, notes: list[str]
) -> dict[str, NDArray[np.intp]]:
    codes, written = table.symbols(column)
    merged, keys = pd.factorize(np.array(list(map(symbol_key, written)), dtype=object))
    rows = dict(zip(keys, pd.Series(codes).groupby(merged[codes]).indices.values(), strict=True))
    found = {symbol: np.asarray(rows[key]) for symbol, key in _matching(keys, symbols).items()}
    if found:
        return found
    if len(keys) == 1 and has_numbers:  # an index, exported with its ticker
        notes.append(f"{table.source} is about {written[0]} alone, so every symbol sees the same {name}.")
        return {MARKET: np.arange(len(codes))}
    raise InputError(f"{table.source} has none of the symbols ({some(symbols)}). It has {some(written)}.")


def _record(
    table: Table, days: Times, times: Times, rows: NDArray[np.intp], values: Floats, given: SeriesSource
) -> SymbolObservations:
    """In order, and each time once. A row without a value is kept only for its date, if dates are known ahead."""
    if not given.ahead:
        rows = rows[~np.isnan(values[rows])]
    rows = rows[np.lexsort((np.isnan(values[rows]), times[rows]))]
    repeats = np.flatnonzero(times[rows][1:] == times[rows][:-1]) + 1
    differing = (values[rows[repeats]] != values[rows[repeats - 1]]) & ~np.isnan(values[rows[repeats]])
    if len(conflicts := repeats[differing]):
        first, second = rows[conflicts[0] - 1 : conflicts[0] + 1]
        raise InputError(
            f"{table.source}, lines {table.lines[first]} and {table.lines[second]}: two different values for "
            f"{label(times[first])}. Remove one, or add a column of symbols or of times of day."
        )
    rows = np.delete(rows, repeats)
    return SymbolObservations.of(times[rows], values[rows], np.maximum.accumulate(days[rows]))

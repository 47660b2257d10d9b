"""This module reads a user's file or frame as a named series, and decides when each of its values became known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.columns import plain, symbol_key
from data.history import TIME, Floats, Positions, Times, label, some
from data.options import Options, check_choice
from data.quality.timestamps import in_zone, is_intraday, says_utc, trading_dates, utc_times
from data.readers.files.columns import field_of, find_columns
from data.readers.files.dated import DatedTable, NumberColumns, read_dated
from data.readers.files.spelling.cells import distinct
from data.readers.files.table import Table, TableSource
from data.series.observations import MARKET, Observations, SymbolObservations, staleness
from data.series.table import SeriesSources as SeriesSources
from data.timeline import PandasTable, Timeline
from data.times import WEEK, period_of
from sinnbot_runtime.errors import InputError, unknown_name_error

LONGEST_DELAY = 3660  # days
_PERIOD_HEADER = re.compile(r"fiscal|(period|quarter|month|year)[\W_]?(end|start|begin)", re.IGNORECASE)
_USUAL_CLOSE = np.timedelta64(16, "h")
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class SeriesSource:
    """The file or frame of a series, with the settings for reading it."""

    source: TableSource
    delay: int | None = None  # days from a date to the first close at which it is known. By default, the next day
    ahead: int = 0  # days for which the dates are known in advance
    column: str | None = None
    date: str | None = None  # the column of dates, where there are several
    unit: str | None = None  # of a rate of interest
    stale_after: int | None = None  # days without a new date. By default, somewhat more than is usual for it

    @classmethod
    def of(cls, given: Any) -> SeriesSource:
        """Parse and check what a user gave: a table, a text such as `FILE,delay=0`, or a dict of settings."""
        if isinstance(given, SeriesSource):
            return given
        settings = dict(given) if isinstance(given, Mapping) else {"source": given}
        while isinstance(text := settings.get("source"), str) and (match := _SETTING.fullmatch(text)):
            settings |= {"source": match[1], match[2]: match[3].strip()}
        names = [each.name for each in fields(cls)]
        for name in settings:
            check_choice("setting of a series", name, names)
        if "source" not in settings:
            raise InputError("A series that is given as a table of settings needs a `source`: its file or frame.")
        for name in {"delay", "ahead", "stale_after"} & settings.keys():
            if not (str(settings[name]).isdecimal() and int(settings[name]) <= LONGEST_DELAY):
                raise InputError(
                    f"A series' {name} is a whole number of days from 0 to {LONGEST_DELAY}, not {settings[name]!r}."
                )
            settings[name] = int(settings[name])
        check_choice("unit", settings.get("unit"), ("percent", "fraction"))
        return cls(**settings)

    @property
    def path(self) -> Path | None:
        """The path of the source's file, or None if the source is a pandas object."""
        return None if isinstance(self.source, PandasTable | pd.Index) else Path(str(self.source))


_SETTING = re.compile(r"(.+),\s*([a-z_]+)=([^,=/\\]*)", re.DOTALL)


def named_sources(given: SeriesSources) -> dict[str, SeriesSource]:
    """Return the source of each series by name, given `{name: source}` or the command line's texts `NAME=FILE`."""
    if isinstance(given, PandasTable | Path) or not isinstance(given, Iterable):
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
    """Split the value of a `--series NAME=FILE` flag. The file may still have settings after it."""
    name, _, file = (part.strip() for part in text.partition("="))
    if not name or not file or "," in name:
        raise InputError(f"Write --series NAME=FILE, such as vix=vix.csv, not {text!r}.")
    return name, file


def read_all_series(
    sources: Mapping[str, SeriesSource], symbols: Sequence[str], timeline: Timeline, options: Options
) -> tuple[dict[str, Observations], list[str]]:
    """Read every source for the given symbols and rows. Return the series by name, and notes for the user."""
    series: dict[str, Observations] = {}
    notes = []
    for name, given in sources.items():
        table = read_dated(given.source, options, f"The series {name}", given.date)
        series |= _series_in(table, name, given, symbols, timeline)
        notes += table.notes
    doubts = dict.fromkeys(each.doubt for each in series.values() if each.doubt)
    return series, [*doubts, *notes]


def _series_in(
    table: DatedTable, name: str, given: SeriesSource, symbols: Sequence[str], timeline: Timeline
) -> dict[str, Observations]:
    """Return the series `name`, and a series `name.column` for each column if the table has several.

    Only what the table has for `symbols` is kept. What the user should know is added to `table.notes`.
    """
    days, times, timed = _dates(name, table, given.delay, timeline)
    numbers = _chosen_numbers(table, given.column)
    delay = given.delay
    doubt = ""
    if delay is None:
        delay = 0 if given.ahead and not numbers else 1
        if numbers and not timed:
            days, doubt = _checked_period_dates(name, table, days)
    blank = Observations(
        {}, delay, given.ahead, timed, not numbers, stale_after=given.stale_after, doubt=doubt, source=table.source
    )
    series = {}
    for key, (column, parts) in _series_layout(name, table, numbers, symbols).items():
        records = {symbol: _record(table.rows, days, times, *part, given) for symbol, part in parts.items()}
        # No rate is over 100% a year. The unit is settled now, so that it cannot depend on how much has been seen.
        is_percent = column in table.in_percent or any((np.abs(each.values) > 1).any() for each in records.values())
        series[key] = replace(blank, records=records, unit=given.unit or ("percent" if is_percent else None))
    if MARKET not in records and (lacking := [symbol for symbol in symbols if symbol not in records]):
        table.notes.append(f"The series {name} has nothing for {len(lacking):,} of the symbols: {some(lacking)}.")
    first = next(iter(series.values()))
    if behind := staleness(first, timeline.days[-1]):
        table.notes.append(f"The series {name} {behind}, so the later bars see nothing newer.")
    elif not any((first.announced(each, timeline) < len(timeline.times)).any() for each in first.records.values()):
        table.notes.append(f"Nothing in the series {name} is known by the last bar.")
    return series


def _chosen_numbers(table: DatedTable, chosen: str | None) -> NumberColumns:
    """Return the columns of numbers that have values, or only the `chosen` one.

    A cell that is no number becomes NaN, and a note about it is added to `table.notes`.
    """
    numbers = table.filled_numbers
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
            table.notes.append(
                f"{table.rows.where(unreadable[0])}: left out for a {column} that is not a number.{more}"
            )
            numbers[column] = np.where(np.isinf(values), np.nan, values)
    return numbers


def _series_layout(
    name: str, table: DatedTable, numbers: NumberColumns, symbols: Sequence[str]
) -> dict[str, tuple[str, dict[str, tuple[Positions, Floats]]]]:
    """For each series in a table, return the name of its column, and each symbol's rows and column of values.

    The table may have a column of symbols, or a column for each symbol. Otherwise its rows hold for the MARKET.
    """
    symbol_column = _symbol_column(table, symbols)
    if not numbers and (ignored := [column for column in table.words if column != symbol_column]):
        table.notes.append(
            f"{table.source} has no numbers, so each row is an event, whatever is under {some(ignored)}."
        )
    rows = {MARKET: np.arange(len(table.rows))}
    if symbol_column is not None:
        written = table.rows.rows_by_symbol(table.words[symbol_column], symbol_key)
        if spellings := _matching(written, symbols):
            rows = {symbol: written[spelling] for symbol, spelling in spellings.items()}
        elif len(written) == 1 and numbers:  # an index, exported with its ticker
            table.notes.append(f"{table.source} is about {min(written)} alone, so every symbol sees the same {name}.")
        else:
            raise InputError(f"{table.source} has none of the symbols ({some(symbols)}). It has {some([*written])}.")
    elif len(numbers) > 1 and not _are_bars(numbers) and (columns := _matching(numbers, symbols)):
        return {name: ("", {symbol: (rows[MARKET], numbers[column]) for symbol, column in columns.items()})}
    numbers = numbers or {"": np.ones(len(table.rows))}  # an event has the value 1
    return {
        key: (column, {symbol: (own, numbers[column]) for symbol, own in rows.items()})
        for key, column in _series_names(name, list(numbers)).items()
    }


def _are_bars(columns: Iterable[str]) -> bool:
    """Whether columns are the prices of bars. An open alone does not show it, because OPEN is a ticker too."""
    return {"open", "close"} <= find_columns(list(columns)).keys()


def _dates(name: str, table: DatedTable, delay: int | None, timeline: Timeline) -> tuple[Times, Times, bool]:
    """Return each row's day and time, and whether the times of day count among intraday bars.

    Times that count are refused unless both they and the `timeline` have a zone, or neither has.
    """
    stamps = table.stamps
    if zone := says_utc(table.date_name, stamps) or table.rows.options.zone_of(name):
        stamps = in_zone(stamps, zone, table.source)
    days = stamps.clock.astype("datetime64[D]").astype(TIME)
    time_of_day = stamps.clock - days
    # One stamp a day may well be a daily close that is stamped with its session's start.
    if not (is_intraday(stamps) or (delay == 0 and time_of_day.any())):
        days = np.maximum(days, trading_dates(stamps, np.ones(len(days), bool)))
        return days, days + time_of_day, False
    if timeline.intraday and timeline.in_utc == (stamps.offset is None):
        has, lacks = ("the bars", name) if timeline.in_utc else (name, "the bars")
        raise InputError(
            f"The times of {has} have a zone and those of {lacks} do not, so they cannot be lined up. "
            "Pass --zone with the zone of the times that give none, such as --zone America/New_York."
        )
    if delay == 0:  # what comes after the close is not known by it
        days = np.where(time_of_day > _USUAL_CLOSE, days + _DAY, days)
    return days, utc_times(stamps), True


def _checked_period_dates(name: str, table: DatedTable, days: Times) -> tuple[Times, str]:
    """Guard against look-ahead in a weekly or slower series for which the user gave no delay.

    Such a date often names a period, not the day on which the figure came out. Dates that clearly do so are refused,
    and the dates of price bars move to the end of their period. Return the days to use, and a warning or "".
    """
    advice = f"Give the days until each came out, as in {name}=FILE,delay=45, or delay=1 if the dates are those days."
    if _PERIOD_HEADER.search(table.date_name) and not table.names_periods:
        raise InputError(f"{table.source} is dated by {table.date_name}, not by when its figures came out. {advice}")
    if table.names_periods:
        return (
            days,
            f"The series {name} is taken as known the day after each period ends, which may be too soon. {advice}",
        )
    period = period_of(np.unique(days))
    if period is None:
        return days, ""
    on_sundays = period is WEEK and (pd.DatetimeIndex(days).day_of_week == 6).mean() > 0.5
    dated = days + _DAY * int(on_sundays)
    numbers = period.number(dated)
    if _are_bars(table.numbers):  # a bar is known once it has closed
        return period.start(numbers + 1) - _DAY, ""
    if np.median(dated - period.start(numbers)) <= _DAY * (0 if period is WEEK else 2):
        raise InputError(
            f"{table.source} is dated at the start of each {period.name}, before it could be known. {advice}"
        )
    return days, (
        f"The series {name} has a value a {period.name}, each taken as known the day after its date. If a date only "
        f"names the {period.name} that it describes, that is look-ahead, and no check can find it. {advice}"
    )


def _series_names(name: str, columns: list[str]) -> dict[str, str]:
    """Map the name of each series in a table to its column. `name` alone stands for the only column, or the close."""
    if len(columns) == 1:
        return {name: columns[0]}
    named = {f"{name}.{column}": column for column in columns}
    close = find_columns(columns).get("close")
    return named if close is None else {name: columns[close]} | named


def _matching(written: Iterable[str], symbols: Sequence[str]) -> dict[str, str]:
    """Map each of the `symbols` that is among the `written` names to its spelling there, such as BRK-B to brk.b."""
    spellings = {symbol_key(each): each for each in written}
    return {symbol: spellings[key] for symbol in symbols if (key := symbol_key(symbol)) in spellings}


def _symbol_column(table: DatedTable, symbols: Sequence[str]) -> str | None:
    """Return the name of the table's column of symbols, or None.

    A column that holds any of the loaded `symbols` comes first, and then one with a heading such as Ticker. The heading
    Name is not enough, because it may be the name of an event.
    """
    named = [name for name in table.words if field_of(name) == "symbol" and plain(name) != "name"]
    holding = [
        name
        for name in (*named, *table.words)
        if _matching(distinct(table.rows.columns[table.words[name]])[1], symbols)
    ]
    return next(iter(holding or named), None)


def _record(
    table: Table, days: Times, times: Times, rows: Positions, values: Floats, given: SeriesSource
) -> SymbolObservations:
    """Make one symbol's observations from its `rows` of a table, sorted by time and with each time once.

    `days`, `times` and `values` cover the whole table. Two different values for one time are refused. A row without a
    value is kept only if dates are known ahead, because its date then still tells something.
    """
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

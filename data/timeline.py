"""This module puts the symbols of a run on one timeline, and finds, names and counts the rows of that timeline."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from data.calendar import Calendar
from data.history import CLOSE, DIVIDEND, SPLIT, TIME, Floats, History, Selection, Times, rows_at
from data.sessions import ASK_EXCHANGE, ASK_ZONE, TradingHours, session_bounds
from data.times import DAY, SATURDAY, SUNDAY, Ints, bar_length, session_dates, weekdays
from data.traded import Events, Traded, frozen
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError

PandasTable = pd.DataFrame | pd.Series

NO_BAR = np.array([[np.nan]] * 5 + [[0.0], [1.0]])  # the FIELDS of a row on which a symbol has no bar
_MINUTE = np.timedelta64(1, "m")
_GROUP = 2**22  # freed memory is returned to the system each time that this many cells have been filled


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of the rows of some bars, which is all that is needed to line a series up with them."""

    times: Times
    intraday: bool
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written

    @cached_property
    def days(self) -> Times:
        """The date of each row's session."""
        return session_dates(self.times).astype(TIME) if self.intraday else self.times


class Timed:
    """A base class of `Bars`, with everything that follows from the times of the rows alone."""

    times: pd.DatetimeIndex
    hours: TradingHours | None

    @cached_property
    def timeline(self) -> Timeline:
        """The times of the rows as a plain numpy array, in the form that is used to line a series up with the bars."""
        return Timeline(self.times.to_numpy().astype(TIME), self.intraday, in_utc=self.hours is not None)

    @cached_property
    def periods_per_year(self) -> float:
        """The number of rows in a year, by which returns and volatilities are annualised."""
        return periods_per_year(self.times)

    def row_from(self, start: Any) -> int:
        """Return the first row at or after a user's date or time. It is an error if there is none."""
        time, times = self._on_clock(start)
        row = int(times.to_numpy().searchsorted(time.to_datetime64()))
        if row == len(self.times):
            raise InputError(f"No bars from {start} on: they end on {self.label(-1)}, with the prices or at --end.")
        return row

    def label(self, row: int) -> str:
        """Write a row's time for people to read. An intraday time is on the exchange's clock, and names its zone."""
        return self.hours.label(self.timeline.times[row]) if self.hours else self.iso_time(row)

    def iso_time(self, row: int) -> str:
        """Write a row's time in ISO form. Unless the bars are intraday, that is the date alone."""
        time = self.timeline.times[row].item()
        return str((time if self.intraday else time.date()).isoformat())

    @cached_property
    def intraday(self) -> bool:
        """Whether any row has a time of day other than midnight."""
        return not self.times.is_normalized

    @cached_property
    def local_times(self) -> pd.DatetimeIndex:
        """The `times` on the exchange's clock, if the exchange is known. They have no zone."""
        return self.hours.local(self.times.to_numpy()) if self.hours else self.times

    @cached_property
    def minutes_to_close(self) -> Floats:
        """For each row, the minutes from its bar's end to that day's scheduled close.

        That is 0 on the session's last bar and on daily bars, and negative after the close.
        """
        if not self.intraday:
            return frozen(np.zeros(len(self.times)))
        times = self.timeline.times
        _, closes, bar_minutes = self._sessions()
        left = (closes - times) / _MINUTE - bar_minutes
        return frozen(np.where(times < closes, np.maximum(left, 0), left))  # the close cuts the last hourly bar short

    @cached_property
    def minutes_since_open(self) -> Floats:
        """For each intraday row, the minutes from that day's scheduled open to its bar's end.

        That is 0 or less before the open.
        """
        times = self.timeline.times
        opens, closes, bar_minutes = self._sessions()
        since = (times - opens) / _MINUTE + bar_minutes
        return frozen(np.where(times < closes, np.minimum(since, (closes - opens) / _MINUTE), since))

    def _rows_until(self, end: Any) -> int:
        """Count the rows up to and including `end`. A date, month or year is included whole. No rows is an error."""
        time, times = self._on_clock(end)
        unit = {4: "Y", 7: "M"}.get(len(str(end)), "D")
        last = time.to_period(unit).end_time if time == time.normalize() else time
        if not (rows := int(times.to_numpy().searchsorted(last.to_datetime64(), "right"))):
            raise InputError(f"No bars up to {end}: the first is {self.label(0)}.")
        return rows

    def _sessions(self) -> tuple[Times, Times, float]:
        """Return the open and the close of each row's session in UTC, and the length of a bar in minutes.

        The error for bars whose sessions are not known names the flag that would make them known.
        """
        if not self.intraday:
            raise InputError("This needs intraday bars, and these are daily or slower.")
        if self.hours is None:
            raise InputError(f"The times of these bars name no zone, so their sessions are not known. {ASK_ZONE}")
        if self.hours.exchange is None:
            raise InputError(f"These bars do not show the hours of one known exchange. {ASK_EXCHANGE}")
        opens, closes = session_bounds(Calendar(self.hours.exchange), self.timeline.times)
        return opens, closes, self.hours.minutes

    def _on_clock(self, value: Any) -> tuple[pd.Timestamp, pd.DatetimeIndex]:
        """Parse a user's date or time, and return it with the times of the rows on the same clock.

        A date alone is a date at the exchange. A value with a time of day is on the clock of `times`.
        """
        if ":" not in str(value):
            return parse_time(value), self.local_times
        return parse_time(value, "UTC" if self.hours else None), self.times


def on_one_timeline(histories: dict[str, History]) -> tuple[Times, Traded]:
    """Return the union of the histories' times, and their values on it. This empties the dict, to free memory."""
    if not any(map(len, histories.values())):
        raise InputError("There are no bars.")
    times = _union([history.times for history in histories.values()])
    if len(histories) == 1:
        values = histories.popitem()[1].values
        return times, Traded(*(field[:, None] for field in values))
    shape = len(times), len(histories)
    memory.require(8 * DIVIDEND * shape[0] * shape[1], f"Loading {shape[1]:,} symbols on {shape[0]:,} rows")
    fields = [np.empty(shape, order="F") for _ in range(DIVIDEND)]
    events = []
    width = max(_GROUP // len(times), 1)
    for column, symbol in enumerate(list(histories)):
        if column and column % width == 0:
            memory.release_freed_memory()
        history = histories.pop(symbol)
        rows = _rows_of(history.times, times)
        for field, values in zip(fields, history.values, strict=False):
            field[:, column] = np.nan
            field[rows, column] = values
        events.append(_events(history, column, times))
    return times, Traded.of([[field] for field in fields], Events.joined(events))


def _events(history: History, column: int, timeline: Times) -> Events:
    """Return a history's dividends and splits, placed in one column and on the rows of `timeline`."""
    bars = np.flatnonzero((history.values[DIVIDEND] != 0) | (history.values[SPLIT] != 1))
    close, _, dividend, split = history.values[CLOSE:, bars]
    return Events.of(np.full(len(bars), column), rows_at(timeline, history.times[bars]), dividend, split, close)


def _rows_of(times: Times, timeline: Times) -> Selection:
    """Return the rows of `timeline` that are at or next after each of `times`.

    Most symbols run along the timeline without a gap. They get a slice, which is much quicker to index with.
    """
    first = int(timeline.searchsorted(times[0])) if len(times) else 0
    run = slice(first, first + len(times))
    return run if timeline[run].tobytes() == times.tobytes() else rows_at(timeline, times)


def _union(each: list[Times]) -> Times:
    """Return the sorted union of arrays of rising times. An array that is a stretch of the longest needs no sorting."""
    longest = max(each, key=len)
    others = [times for times in each if not isinstance(_rows_of(times, longest), slice)]
    if not others:
        return longest
    return np.sort(pd.unique(np.concatenate([longest, *others]).view(np.int64))).view(TIME)


def parse_time(value: Any, zone: str | None = None) -> pd.Timestamp:
    """Parse a date or time that a user gave, and return it without a zone.

    A time that has an offset is first converted to `zone`.
    """
    if re.match(r"(0?\d|1[012])[./-](0?\d|1[012])[./-]", str(value)):
        raise InputError(f"{value!r} could have the day or the month first. Write it like 2020-01-31.")
    time = pd.to_datetime(str(value), errors="coerce", format="mixed")
    if pd.isna(time):
        raise InputError(f"{value!r} is not a date. Write it like 2020-01-31.")
    if zone and time.tzinfo:
        time = time.tz_convert(zone)
    return time.tz_localize(None)


def day_numbers(times: pd.DatetimeIndex) -> Ints:
    """Return each time's date as a number of days since 1970."""
    return times.to_numpy().astype("datetime64[D]").view(np.int64)


def periods_per_year(times: pd.DatetimeIndex) -> float:
    """Return the number of bars in a year: 252 for daily exchange bars, and for others by their own calendar."""
    days = day_numbers(times)
    dates = (days[np.r_[True, days[1:] != days[:-1]]] * DAY).view(TIME)
    step = bar_length(dates) / DAY
    if step > 4:
        return float(max(1, round(365.25 / step)))
    share_by_weekday = np.bincount(weekdays(dates), minlength=7) / len(dates)
    a_year = 365.0 if share_by_weekday[[SATURDAY, SUNDAY]].min() > 0.1 else 252.0
    years = float(days[-1] - days[0]) / 365.25
    # The dates are counted for six-day weeks, and for stocks that trade only now and then. The holidays of
    # exchanges differ by less than a tenth.
    if years >= 1 and abs((counted := (len(dates) - 1) / years) / a_year - 1) > 0.1:
        a_year = counted
    return a_year * len(days) / len(dates)

"""The times that the symbols of a run share: making them, naming them, and counting along them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, SPLIT, TIME, Floats, History, Times, rows_at
from data.sessions import ASK_ZONE, TradingHours
from data.times import DAY, SATURDAY, SUNDAY, bar_length, session_dates, weekdays
from data.traded import Events, Traded, frozen
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError

NO_BAR = np.array([[np.nan]] * 5 + [[0.0], [1.0]])  # the FIELDS of a row without one
_GROUP = 2**22  # cells that are placed before memory is given back


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Times
    intraday: bool
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written

    @cached_property
    def days(self) -> Times:
        """The date of each row's session."""
        return session_dates(self.times).astype(TIME) if self.intraday else self.times


class Timed:
    """The part of `Bars` that follows from the times of their rows alone."""

    times: pd.DatetimeIndex
    hours: TradingHours | None

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.times.to_numpy().astype(TIME), self.intraday, self.hours is not None)

    @cached_property
    def periods_per_year(self) -> float:
        return periods_per_year(self.times)

    def row_from(self, start: Any) -> int:
        """The first row at or after `start`."""
        time, times = self._on_clock(start)
        row = int(np.searchsorted(times.to_numpy(), time.to_datetime64()))
        if row == len(self.times):
            raise InputError(f"No bars from {start} on: they end on {self.label(-1)}, with the prices or at --end.")
        return row

    def label(self, row: int) -> str:
        """A row's time for people to read: intraday, on the exchange's clock and with the name of its zone."""
        return self.hours.label(self.times.to_numpy()[row]) if self.hours else self.iso_time(row)

    def iso_time(self, row: int) -> str:
        """A row's time in ISO form: just the date, unless the bars are intraday."""
        time = self.timeline.times[row].item()
        return str(time.isoformat() if self.intraday else time.date().isoformat())

    @cached_property
    def intraday(self) -> bool:
        return not self.times.is_normalized

    @cached_property
    def local_times(self) -> pd.DatetimeIndex:
        """`times` on the exchange's clock, where that is known. Like them, they have no zone."""
        return self.hours.local(self.times.to_numpy()) if self.hours else self.times

    @cached_property
    def minutes_to_close(self) -> NDArray[np.float64]:
        """For each row, from its bar's end to that day's scheduled close: 0 on the last bar, and negative after it."""
        if not self.intraday:
            return frozen(np.zeros(len(self.times)))
        return frozen(self._known_hours().minutes_to_close(self.times.to_numpy()))

    @cached_property
    def minutes_since_open(self) -> NDArray[np.float64]:
        """For each intraday row, from that day's scheduled open to its bar's end: 0 or less before the open."""
        return frozen(self._known_hours().minutes_since_open(self.times.to_numpy()))

    def _rows_until(self, end: Any) -> int:
        time, times = self._on_clock(end)
        unit = {4: "Y", 7: "M"}.get(len(str(end)), "D")
        last = time.to_period(unit).end_time if time == time.normalize() else time
        if not (rows := int(np.searchsorted(times.to_numpy(), last.to_datetime64(), "right"))):
            raise InputError(f"No bars up to {end}: the first is {self.label(0)}.")
        return rows

    def _known_hours(self) -> TradingHours:
        if not self.intraday:
            raise InputError("This needs intraday bars, and these are daily or slower.")
        if self.hours is None:
            raise InputError(f"The times of these bars name no zone, so their sessions are not known. {ASK_ZONE}")
        return self.hours

    def _on_clock(self, value: Any) -> tuple[pd.Timestamp, pd.DatetimeIndex]:
        """A user's date or time, and the times to look for it in. A date is the exchange's, and a time as `times`."""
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
        events.append(_events(history))
    return times, Traded.of([[field] for field in fields], _placed(events, times))


def _events(history: History) -> tuple[Times, Floats]:
    """The times of the bars that have a dividend or a split, and their fields from the close on."""
    bars = ((history.values[DIVIDEND] != 0) | (history.values[SPLIT] != 1)).nonzero()[0]
    return history.times[bars], history.values[CLOSE:].take(bars, axis=1)


def _placed(events: list[tuple[Times, Floats]], timeline: Times) -> Events:
    """Join the `_events` of all the columns, and find the row of each."""
    times, values = zip(*events, strict=True)
    columns = np.repeat(np.arange(len(events)), list(map(len, times)))
    rows = timeline.searchsorted(np.concatenate(times))
    close, _, dividend, split = np.concatenate(values, axis=1)
    return Events.of(columns, rows, dividend.copy(), split.copy(), close)


def _rows_of(times: Times, timeline: Times) -> slice | NDArray[np.intp]:
    """Where `times` stand on a timeline, or would. Most run along it without a gap, and a slice is much quicker."""
    first = int(timeline.searchsorted(times[0])) if len(times) else 0
    run = slice(first, first + len(times))
    return run if timeline[run].tobytes() == times.tobytes() else rows_at(timeline, times)


def _union(each: list[Times]) -> Times:
    """The union of rising times. Most symbols fit on the longest one's, and need no sorting."""
    longest = max(each, key=len)
    others = [times for times in each if not isinstance(_rows_of(times, longest), slice)]
    if not others:
        return longest
    return np.sort(pd.unique(np.concatenate([longest, *others]).view(np.int64))).view(TIME)


def parse_time(value: Any, zone: str | None = None) -> pd.Timestamp:
    """A date or time that a user gave, without a zone. One with an offset is first put on the clock of `zone`."""
    if re.match(r"(0?\d|1[012])[./-](0?\d|1[012])[./-]", str(value)):
        raise InputError(f"{value!r} could have the day or the month first. Write it like 2020-01-31.")
    time = pd.to_datetime(str(value), errors="coerce", format="mixed")
    if pd.isna(time):
        raise InputError(f"{value!r} is not a date. Write it like 2020-01-31.")
    if zone and time.tzinfo:
        time = time.tz_convert(zone)
    return time.tz_localize(None)


def day_numbers(times: pd.DatetimeIndex) -> NDArray[np.int64]:
    """Each time's date, as a count of days."""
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

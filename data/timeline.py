"""The times that the symbols of a run share: making them, and counting along them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, SPLIT, TIME, History, Times, rows_at
from data.quality.timestamps import session_dates
from data.traded import Events, Traded
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError

NO_BAR = np.array([[np.nan]] * 5 + [[0.0], [1.0]])  # the FIELDS of a row without one
_RELEASED_EVERY = 2**22  # cells


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Times
    intraday: bool
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written

    @cached_property
    def days(self) -> Times:
        """The date of each row's session."""
        return session_dates(self.times).astype(TIME) if self.intraday else self.times


def on_one_timeline(histories: dict[str, History]) -> tuple[Times, Traded]:
    """The union of their times, and their values on it. Each leaves the dict, and memory, once it is placed."""
    if not any(map(len, histories.values())):
        raise InputError("There are no bars.")
    times = _union([history.times for history in histories.values()])
    if len(histories) == 1:
        values = histories.popitem()[1].values
        return times, Traded(*(field[:, None] for field in values))
    shape = len(times), len(histories)
    memory.require(8 * DIVIDEND * shape[0] * shape[1], f"Loading {shape[1]:,} symbols on {shape[0]:,} rows")
    fields, events = [np.empty(shape, order="F") for _ in range(DIVIDEND)], []
    for column, symbol in enumerate(list(histories)):
        history = histories.pop(symbol)
        rows = _rows_of(history.times, times)
        for field, values in zip(fields, history.values, strict=False):
            if len(history) < len(times):
                field[:, column] = np.nan
            field[:, column][rows] = values
        events.append(_events(history, column, times))
        if (column + 1) * len(times) % _RELEASED_EVERY < len(times):
            memory.give_back()
    return times, Traded.of([[field] for field in fields], Events.joined(events))


def _events(history: History, column: int, timeline: Times) -> Events:
    dividend, split, close = history.values[DIVIDEND], history.values[SPLIT], history.values[CLOSE]
    bars = ((dividend != 0) | (split != 1)).nonzero()[0]
    rows = rows_at(timeline, history.times[bars])
    return Events.of(np.full(len(bars), column), rows, dividend[bars], split[bars], close[bars])


def _rows_of(times: Times, timeline: Times) -> slice | NDArray[np.intp]:
    """Where `times` stand on a timeline, or would. Most run along it without a gap, and a slice is much quicker."""
    first = int(timeline.searchsorted(times[0])) if len(times) else 0
    run = slice(first, first + len(times))
    return run if timeline[run].tobytes() == times.tobytes() else rows_at(timeline, times)


def _union(each: list[Times]) -> Times:
    """The union of rising times. Most symbols fit on the longest one's, and need no sorting."""
    longest, missing = max(each, key=len), []
    for times in each:
        if times is not longest and not isinstance(rows := _rows_of(times, longest), slice):
            missing.append(times[longest.take(rows, mode="clip") != times])
    if not any(map(len, missing)):
        return longest
    return np.sort(pd.unique(np.concatenate([longest, *missing]).view(np.int64))).view(TIME)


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
    """252 for daily exchange bars; other bars by their own calendar."""
    days = day_numbers(times)
    dates = days[np.r_[True, days[1:] != days[:-1]]]
    step = float(np.median(np.diff(dates))) if len(dates) > 1 else 1.0
    if step > 4:
        return float(max(1, round(365.25 / step)))
    trades_all_week = np.mean(dates % 7 == 2) > 0.1 and np.mean(dates % 7 == 3) > 0.1
    a_year, years = 365.0 if trades_all_week else 252.0, float(dates[-1] - dates[0]) / 365.25
    # Six-day weeks, and stocks that trade only now and then. Exchanges' holidays differ by less than a tenth.
    if years >= 1 and abs((counted := (len(dates) - 1) / years) / a_year - 1) > 0.1:
        a_year = counted
    return a_year * len(days) / len(dates)

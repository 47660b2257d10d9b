"""The times that the symbols of a run share: making them, and counting along them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import FIELDS, TIME, Floats, History, Times, rows_at
from data.quality.timestamps import session_dates
from sinnbot_runtime.errors import InputError

MAX_CELLS = 100_000_000  # rows × symbols
NO_BAR = np.array([[np.nan]] * 5 + [[0.0], [1.0]])  # the FIELDS of a row without one


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Times
    intraday: bool
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written

    @cached_property
    def days(self) -> Times:
        """The date of each row's session."""
        return session_dates(self.times).astype(TIME) if self.intraday else self.times


def on_one_timeline(histories: Sequence[History]) -> tuple[Times, Floats]:
    """The union of their times, and their values on it as `field × symbol × time`."""
    if not any(map(len, histories)):
        raise InputError("There are no bars.")
    times = _union([history.times for history in histories])
    if len(times) * len(histories) > MAX_CELLS:
        raise InputError(
            f"{len(histories):,} symbols on {len(times):,} rows is over the limit of {MAX_CELLS:,} bars. "
            "Use fewer symbols or a shorter range."
        )
    block = np.empty((len(FIELDS), len(histories), len(times)))
    for j, history in enumerate(histories):
        if len(history) == len(times):
            block[:, j] = history.values
        else:
            block[:, j] = NO_BAR
            rows = _run(times, history.times) or rows_at(times, history.times)
            for column, values in zip(block[:, j], history.values, strict=True):  # quicker than all at once
                column[rows] = values
    return times, block


def _run(timeline: Times, times: Times) -> slice | None:
    """Where `times` stand on a timeline, if they run along it without a gap. A slice is much quicker than rows."""
    first = int(timeline.searchsorted(times[0])) if len(times) else 0
    run = slice(first, first + len(times))
    return run if timeline[run].tobytes() == times.tobytes() else None


def _union(each: list[Times]) -> Times:
    """The union of rising times. Most symbols fit on the longest one's, and need no sorting."""
    longest = max(each, key=len)
    others = [times for times in each if _run(longest, times) is None]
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

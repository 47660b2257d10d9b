"""This module judges arrays of times by their spacing: the length of a bar, its calendar period and its session."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.datetime64]
Ints = NDArray[np.int64]

TIME = np.dtype("datetime64[us]")
MINUTE = 60_000_000  # in the unit of TIME
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = np.timedelta64(1461 * DAY // 4, "us")  # 365.25 days
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6

FEWEST_FOR_A_PACE = 4  # fewer bars than this hardly show how long a bar is
LONGEST_INTRADAY = 12 * HOUR  # a longer step between two bars is a night
_SHORTEST_NIGHT = 270 * MINUTE  # a shorter pause in a day's trading is lunch, or the step between bars
_RECENT = 200  # the present length of a bar is judged from this many bars


class Period(NamedTuple):
    """A calendar week, month, quarter or year."""

    name: str
    days: float
    months: int  # 0 for a week

    def number(self, times: Times) -> Ints:
        """Return the period that each time is in, counted from 1970. Weeks run from Monday to Sunday."""
        if self.months:
            return times.astype("datetime64[M]").view(np.int64) // self.months
        return (times.view(np.int64) // DAY + 3) // 7

    def start(self, numbers: Ints) -> Times:
        """Return the first day of each period, given the numbers that `number` returns."""
        if self.months:
            return (numbers * self.months).view("datetime64[M]").astype(TIME)
        return ((numbers * 7 - 3) * DAY).view(TIME)


WEEK = Period("week", 7, 0)
_PERIODS = (WEEK, Period("month", 30.4, 1), Period("quarter", 91.3, 3), Period("year", 365.25, 12))


def years_between(earlier: Any, later: Any) -> Any:
    """Return the calendar years from one time, or array of times, to another, however many bars lie between them."""
    return (later - earlier) / YEAR


def bar_length(times: Times) -> float:
    """Return the length of the bars at these rising times, in the unit of TIME.

    Intraday, that is the commonest step within a day, because a quiet stock skips bars. Otherwise it is the median
    step, because months differ in length. Weekends, holidays and days without a trade do not lengthen a daily bar.
    """
    steps = _steps(times)
    if not len(steps):
        return DAY
    lengths, counts = np.unique(steps[steps <= LONGEST_INTRADAY], return_counts=True)
    if len(lengths):
        return float(lengths[counts.argmax()])
    median = float(np.median(steps))
    return DAY if DAY < median < 5 * DAY and not is_steadily_slow(times) else median


def is_steadily_slow(times: Times) -> bool:
    """Whether bars come at a steady pace that is slower than daily. The daily bars of a thin stock are not steady."""
    dates = times[-_RECENT:].astype("datetime64[D]")
    steps = _steps(dates)
    if not len(steps) or 4 * np.count_nonzero(steps <= 1) > len(steps):
        return False
    if len(times) < FEWEST_FOR_A_PACE:  # so few bars count only if they are on the first days of weeks or months
        days_into_month = (dates - dates.astype("datetime64[M]")).view(np.int64)
        if steps.min() < 7 or not ((weekdays(times) == MONDAY).all() or (days_into_month < 4).all()):
            return False
    return bool(period_of(times)) or _is_steady(steps) or _is_steady(np.busday_count(dates[:-1], dates[1:]))


def _steps(times: Times) -> Ints:
    """Return the distance from each time to the next, in the times' own unit."""
    clock: Ints = times.view(np.int64)
    return np.diff(clock)


def _is_steady(steps: Ints) -> bool:
    """Whether most of these steps, in days, are about equal and longer than one day."""
    usual = np.median(steps)
    return bool(usual >= 2 and np.mean(np.abs(steps - usual) <= usual / 5) >= 0.75)


def period_of(times: Times) -> Period | None:
    """Return the calendar period that each bar covers. None for other lengths, or bars too irregular to tell."""
    steps = _steps(times[-_RECENT:]) / DAY
    if not len(steps) or np.count_nonzero(steps < 4) > 1 + len(steps) / 20:
        return None
    for period in _PERIODS:
        if np.mean(np.abs(steps - period.days) <= (3.5 if period.months else 1)) >= 0.65:
            return period
    return None


def length_in_words(length: float) -> str:
    """Return an adjective for bars of this `bar_length`, such as "5-minute" or "weekly"."""
    if length < DAY:
        return f"{length / MINUTE:g}-minute" if length >= MINUTE else f"{length / 1e6:g}-second"
    if length == DAY:
        return "daily"
    if 5 * DAY <= length < 10 * DAY:
        return "weekly"
    return f"{length // DAY:.0f}-day" if length < 25 * DAY else "monthly or slower"


def weekdays(times: Times) -> Ints:
    """Return each time's day of the week, from MONDAY to SUNDAY."""
    return (times.view(np.int64) // DAY + 3) % 7


def session_dates(times: Times) -> Times:
    """Return the date of each bar's session. In UTC, New York's evening and Sydney's morning lie across midnight."""
    clock = times.view(np.int64)
    minutes = np.flatnonzero(np.bincount(clock % DAY // MINUTE)) * MINUTE
    if len(minutes) > 1:
        pauses = np.diff(minutes, append=minutes[0] + DAY)
        if pauses.max() >= _SHORTEST_NIGHT and pauses.max() > pauses[-1]:
            night = minutes[pauses.argmax()] + pauses.max() // 2
            clock = clock - night + (DAY if night >= DAY // 2 else 0)
    return clock.view(TIME).astype("datetime64[D]")

"""This module counts the days on which a market is expected to trade, using only what was known at the time.

Tomorrow's bar is no evidence, because the daemon does not have it. So a symbol is expected to trade on New York's
trading days at first. Once it has had a bar on any other day, it is expected on every weekday. Once it has had a bar on
a Saturday or a Sunday, it is expected on that day of the week too.
"""

from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.bars import Bars
from data.calendar import regular_holidays
from data.times import SATURDAY, SUNDAY, TIME, Times, weekdays

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}  # as pandas names them

# A symbol's calendar is a set of these bits: the kinds of unusual day on which it has had a bar so far.
_HOLIDAYS = 1
_SATURDAYS = 2
_SUNDAYS = 4


def trading_days_until(days: Times, has_bar: NDArray[np.bool_], targets: Times) -> NDArray[np.int64]:
    """Return how many trading days are expected after each row's day, up to and including a target date.

    `days` holds the date of each row. `has_bar`, `targets` and the result are `time × symbol`. Each count uses the
    calendar that the symbol's bars had shown by that row: New York's, or one with holidays or weekends too.
    """
    days = days.astype("datetime64[D]")
    targets = targets.astype("datetime64[D]")
    holidays = _holidays()
    weekday = weekdays(days.astype(TIME))
    unusual = np.select(
        [weekday == SATURDAY, weekday == SUNDAY, np.isin(days, holidays)], [_SATURDAYS, _SUNDAYS, _HOLIDAYS]
    )
    calendars = np.bitwise_or.accumulate(has_bar * unusual.astype(np.uint8)[:, None], axis=0)
    starts = np.broadcast_to(days[:, None], targets.shape)
    counts = np.zeros(targets.shape, np.int64)
    for calendar in np.flatnonzero(np.bincount(calendars.ravel())):
        weekmask = [True] * 5 + [bool(calendar & _SATURDAYS), bool(calendar & _SUNDAYS)]
        cells = calendars == calendar
        counts[cells] = np.busday_count(starts[cells] + 1, targets[cells] + 1, weekmask, [] if calendar else holidays)
    return counts


def period_ends(bars: Bars, every: str, counted: NDArray[np.bool_]) -> tuple[Times, NDArray[np.bool_]]:
    """Return the last date of each row's period, and whether the row was known at its own close to end that period.

    `every` is one of `PERIODS`. The days on which the market trades are learned from the `counted` rows alone. The last
    bar before an unexpected closure is not marked, because the daemon could not have known that it was the last.
    """
    days = bars.timeline.days
    last_days = pd.DatetimeIndex(days).to_period(PERIODS[every]).end_time.to_numpy().astype("datetime64[D]")
    days_left = trading_days_until(days, counted[:, None], last_days[:, None])[:, 0]
    return last_days, ends_day(bars) & (days_left == 0)


def ends_day(bars: Bars) -> NDArray[np.bool_]:
    """Return, for each row, whether it could be known at its close that it was the last bar of its day.

    That is true of all daily bars. Of intraday bars it is true at the exchange's closing time, unless the exchange is
    unknown or the bars have by then shown trading outside regular hours.
    """
    if not bars.intraday:
        return np.ones(len(bars), bool)
    if bars.hours is None or bars.hours.exchange is None:
        return np.zeros(len(bars), bool)
    minutes_left = bars.minutes_to_close
    trades_after_hours = np.logical_or.accumulate((minutes_left < 0) | (bars.minutes_since_open <= 0))
    return np.asarray((minutes_left == 0) & ~trades_after_hours)


@cache
def _holidays() -> Times:
    """Return the dates of the New York Stock Exchange's regular holidays."""
    return np.array(regular_holidays("XNYS"), "datetime64[D]")

"""The days on which a market is going to trade, as far as could be told at the time.

Tomorrow's bar is no evidence, because the daemon does not have it. So a market is expected on New York's trading
days until it has had a bar on one of New York's holidays, then on every weekday, and also on Saturdays or Sundays
once it has had a bar on one.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from data.calendar import regular_holidays
from data.times import SATURDAY, SUNDAY, TIME, Times, weekdays

_HOLIDAYS, _SATURDAYS, _SUNDAYS = 1, 2, 4


def trading_days_until(days: Times, has_bar: NDArray[np.bool_], targets: Times) -> NDArray[np.int64]:
    """How many are expected after each row's day, up to and including its target.

    `days` has one for each row. The others are `time × symbol`.
    """
    days, targets = days.astype("datetime64[D]"), targets.astype("datetime64[D]")
    holidays = _holidays()
    weekday = weekdays(days.astype(TIME))
    unusual = np.select(
        [weekday == SATURDAY, weekday == SUNDAY, np.isin(days, holidays)], [_SATURDAYS, _SUNDAYS, _HOLIDAYS]
    )
    habits = np.bitwise_or.accumulate(has_bar * unusual.astype(np.uint8)[:, None], axis=0)
    starts, counts = np.broadcast_to(days[:, None], targets.shape), np.zeros(targets.shape, np.int64)
    for habit in np.flatnonzero(np.bincount(habits.ravel())):
        week = [True] * 5 + [bool(habit & _SATURDAYS), bool(habit & _SUNDAYS)]
        cells = habits == habit
        counts[cells] = np.busday_count(starts[cells] + 1, targets[cells] + 1, week, [] if habit else holidays)
    return counts


@cache
def _holidays() -> Times:
    return np.array(regular_holidays("XNYS"), "datetime64[D]")

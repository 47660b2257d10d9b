"""Things that happen on one bar: crossings, and the distance to an event."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from strategies.arrays import as_numbers
from strategies.context import current_bars
from strategies.indicators.cache import cached
from strategies.indicators.labels import labelled
from strategies.indicators.selection import above
from strategies.indicators.technical import lag
from strategies.indicators.trading_days import trading_days_until
from strategies.indicators.windows import each_symbol


@labelled
def crosses_above(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 on a bar where `a` is above `b` and on the bar before was not, else 0. NaN until both bars have values."""
    is_above = above(a, b)
    return is_above * (1 - lag(is_above))


def crosses_below(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 on a bar where `a` is below `b` and on the bar before was not, else 0."""
    return crosses_above(b, a)


@labelled
def latest(values: ArrayLike) -> Matrix:
    """The last number so far, on every row: NaN only before the first."""
    values = as_numbers(values)
    return pd.DataFrame(values).ffill().to_numpy(copy=True).reshape(values.shape)


@labelled
def bars_since(happened: ArrayLike) -> Matrix:
    """0 on a bar where `happened` is true, 1 on the next, and so on. Infinite before the first time.

    Inside a strategy, rows on which a symbol has no bar do not count, and what happens on them counts on its next.
    """
    times_so_far = np.cumsum((values := as_numbers(happened)) > 0, axis=0).astype(float)
    absent = np.isnan(values)
    if (bars := current_bars()) is not None and bars.traded.close.shape == values.shape:
        absent |= np.isnan(bars.traded.close)
    return each_symbol(_since_rise, np.where(absent, np.nan, times_so_far))


@cached
def bars_until(bars: Bars, name: str) -> Matrix:
    """The trading days until the next date of a series that is known in advance: 0 on the day, infinite if none is.

    An event on a day without trading counts for the next day with it.
    """
    upcoming, days = bars.series.upcoming(name), bars.timeline.days
    coming = upcoming > days[:, None]
    eves = np.where(coming, upcoming - np.timedelta64(1, "D"), days[:, None])
    counts = trading_days_until(days, ~np.isnan(bars.traded.close), eves) + coming
    return np.asfortranarray(np.where(np.isnat(upcoming), np.inf, counts))


@compiled(nogil=True, allocates=False)
def _since_rise(series: Matrix, out: Matrix) -> bool:
    since, last = np.inf, 0.0
    for i in range(len(series)):
        if np.isnan(series[i]):
            return False
        since = 0.0 if series[i] > last else since + 1
        out[i], last = since, series[i]
    return True

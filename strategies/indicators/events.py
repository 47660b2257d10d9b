"""This module holds the indicators of events: crossings, and the number of bars since or until an event."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from strategies.arrays import as_numbers
from strategies.context import current_bars
from strategies.indicators.cache import cached
from strategies.indicators.pandas_support import labelled
from strategies.indicators.selection import above
from strategies.indicators.technical import lag
from strategies.indicators.trading_days import trading_days_until
from strategies.indicators.windows import each_symbol


@labelled
def crosses_above(a: ArrayLike, b: ArrayLike) -> Matrix:
    """Return 1 on a bar where `a` is above `b` and was not on the bar before, and otherwise 0.

    The result is NaN until both of those bars have values.
    """
    is_above = above(a, b)
    return is_above * (1 - lag(is_above))


def crosses_below(a: ArrayLike, b: ArrayLike) -> Matrix:
    """Return 1 on a bar where `a` is below `b` and was not on the bar before, and otherwise 0.

    The result is NaN until both of those bars have values.
    """
    return crosses_above(b, a)


@labelled
def latest(values: ArrayLike) -> Matrix:
    """Forward-fill `values`: replace each NaN with the last number before it. Only rows before the first stay NaN."""
    values = as_numbers(values)
    return pd.DataFrame(values).ffill().to_numpy(copy=True).reshape(values.shape)


@labelled
def bars_since(happened: ArrayLike) -> Matrix:
    """Return the number of bars since `happened` was last true: 0 on that bar, 1 on the next, and infinity before.

    Inside a strategy, rows on which a symbol has no bar are not counted, and an event on such a row counts for the
    symbol's next bar.
    """
    values = as_numbers(happened)
    events_so_far = np.cumsum(values > 0, axis=0).astype(float)
    absent = np.isnan(values)
    bars = current_bars()
    if bars is not None and bars.traded.shape == values.shape:
        absent |= np.isnan(bars.traded.close)
    return each_symbol(_bars_since_increase, np.where(absent, np.nan, events_so_far))


@cached
def bars_until(bars: Bars, name: str) -> Matrix:
    """Return the number of trading days until the next date in the series `name`, whose dates are known in advance.

    The result is 0 on the day itself, and infinity while no date is known. An event on a day without trading counts for
    the next trading day.
    """
    days = bars.timeline.days
    upcoming = bars.series.upcoming(name)
    is_ahead = upcoming > days[:, None]
    # Count the trading days up to the day before the event, and add one for the trading day that the event falls to.
    days_before = np.where(is_ahead, upcoming - np.timedelta64(1, "D"), days[:, None])
    counts = trading_days_until(days, ~np.isnan(bars.traded.close), days_before) + is_ahead
    return np.asfortranarray(np.where(np.isnat(upcoming), np.inf, counts))


@compiled(nogil=True, allocates=False)
def _bars_since_increase(event_counts: Matrix, out: Matrix) -> bool:
    """Write to `out` the number of bars since one symbol's running count of events last rose, or infinity before that.

    Return False on meeting a NaN, so that `each_symbol` calls this again without the gaps.
    """
    since = np.inf
    previous = 0.0
    for i in range(len(event_counts)):
        if np.isnan(event_counts[i]):
            return False
        since = 0.0 if event_counts[i] > previous else since + 1
        out[i] = since
        previous = event_counts[i]
    return True

"""This module computes the headline statistics, cheaply enough to do so for every candidate of a sweep."""

import math
from typing import Any, NamedTuple

import numpy as np

from bot.engine.kernel.records import Floats as Floats
from bot.engine.kernel.stretches import STRETCH, first_outside
from sinnbot_runtime.compiling import compiled, inlined

BLOCKS = 16  # returns are summed by block of time, so that a sweep can choose on some blocks and score on others


class Summary(NamedTuple):
    """A backtest's headline figures.

    Returns are fractions, and the drawdown is negative. None means not defined, as for the Sharpe ratio of a flat
    curve.
    """

    final_equity: float
    total_return: float
    cagr: float | None
    sharpe: float | None
    max_drawdown: float
    closed_trades: int


@inlined
def change_between(before: float, after: float) -> float:
    """Return the simple return from one equity to the next. A ruined account loses 100% once, and then nothing."""
    return max(after, 0.0) / before - 1 if before > 0 else 0.0


def _sum_by_block(equity: Floats, rates: Floats | None, late: int, moments: Floats) -> None:
    """Fill `moments` (3 × BLOCKS) with the count, sum and sum of squares of the returns in each block of time.

    `rates`, if given, has a rate for each return, which is taken off that return. The blocks divide a span that begins
    `late` bars before this curve does, so that they line up with the blocks of a sweep's other curves.
    """
    count = late + len(equity) - 1
    for block in range(BLOCKS):
        start = max(count * block // BLOCKS - late, 0)
        stretch = equity[start : max(count * (block + 1) // BLOCKS - late, 0) + 1]
        total = squares = 0.0
        for i in range(len(stretch) - 1):
            change = change_between(stretch[i], stretch[i + 1])
            if rates is not None:
                change -= rates[start + i]
            total += change
            squares += change * change
        moments[0, block] = len(stretch) - 1
        moments[1, block] = total
        moments[2, block] = squares


# The first is called without rates and may add in any order, which is faster. The second adds in order of time.
sum_returns = compiled(nogil=True, allocates=False, fastmath={"reassoc", "nnan", "nsz"})(_sum_by_block)
sum_excess_returns = compiled(nogil=True, allocates=False)(_sum_by_block)


@compiled(nogil=True, allocates=False)
def max_drawdown(equity: Floats) -> float:
    """Return the deepest fall of equity from an earlier peak, as a negative fraction.

    A stretch that has neither a new peak nor a new worst fall is passed over with one quick test.
    """
    peak = equity[0]
    worst = 1.0
    for start in range(0, len(equity), STRETCH):
        stretch = equity[start : start + STRETCH]
        if first_outside(stretch, worst * peak, peak) < len(stretch):
            for value in stretch:
                peak = max(peak, value)
                if value < worst * peak:
                    worst = value / peak
    return worst - 1


@np.errstate(all="ignore")
def sharpe_ratio(moments: Floats, periods: float, risk_free: float = 0.0) -> Any:
    """Return the annualised Sharpe ratios of some sets of returns, or NaN for a set that does not vary.

    The first axis of `moments` holds each set's count, sum and sum of squares. `periods` is the number of bars in a
    year, and `risk_free` is a yearly rate.
    """
    count, total, squares = moments
    mean = total / count
    variance = (squares - total * mean) / (count - 1)
    ratio = (mean - rate_per_period(risk_free, periods)) * np.sqrt(periods / variance)
    return np.where(variance > 1e-12 * mean * mean + 1e-24, ratio, np.nan)


def rate_per_period(yearly: float | Floats, periods: float) -> Any:
    """Return the rate for one bar that compounds to the `yearly` rate over `periods` bars."""
    return (1 + yearly) ** (1 / periods) - 1


@np.errstate(all="ignore")
def growth_rate(growth: Any, years: Any) -> Any:
    """Return the yearly rate that compounds to the factor `growth` in `years`. Too short a time gives inf or NaN."""
    return np.where(years > 0, np.maximum(growth, 0.0) ** np.divide(1, years) - 1, np.nan)


def defined(value: Any) -> float | None:
    """Return the value as a float, or None if it is infinite or NaN."""
    return float(value) if math.isfinite(value) else None


def summarise(equity: Floats, closed_trades: int, periods: float, risk_free: float | Floats = 0.0) -> Summary:
    """Return the headline figures of an equity curve, which is in cents and starts at the account's first close.

    `periods` is the number of bars in a year. `risk_free` is a yearly rate, or an array with one for each return.
    """
    moments = np.empty((3, BLOCKS))
    if isinstance(risk_free, np.ndarray):
        sum_excess_returns(equity, rate_per_period(risk_free, periods), 0, moments)
        risk_free = 0.0
    else:
        sum_returns(equity, None, 0, moments)
    growth = float(equity[-1] / equity[0])
    cagr = growth_rate(growth, (len(equity) - 1) / periods)
    sharpe = sharpe_ratio(moments.sum(axis=1), periods, risk_free)
    return Summary(
        float(equity[-1]) / 100, growth - 1, defined(cagr), defined(sharpe), max_drawdown(equity), closed_trades
    )

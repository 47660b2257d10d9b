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

    Returns are fractions, and the drawdown is negative. None means not defined, as for the Sharpe ratio of an
    account that never left cash.
    """

    final_equity: float
    total_return: float
    cagr: float | None
    sharpe: float | None
    max_drawdown: float
    closed_trades: int


class Basis(NamedTuple):
    """What the returns of some stretch of bars are measured by."""

    years: float  # the stretch's length by the calendar, which every growth rate and yearly amount is divided by
    periods: float  # the bars in a year, which scale a volatility or a Sharpe ratio from one bar to a year
    risk_free: float | Floats = 0.0  # what cash earns at the risk-free rate on each bar


@inlined
def change_between(before: float, after: float) -> float:
    """Return the simple return from one equity to the next. A ruined account loses 100% once, and then nothing."""
    return max(after, 0.0) / before - 1 if before > 0 else 0.0


@compiled(nogil=True, allocates=False, fastmath={"reassoc", "nnan", "nsz"})
def sum_returns(equity: Floats, rates: Floats | None, late: int, moments: Floats) -> None:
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
def sharpe_ratio(moments: Floats, periods: float) -> Any:
    """Return the annualised Sharpe ratios of some sets of returns, or NaN for a set that does not vary.

    The first axis of `moments` holds each set's count, sum and sum of squares of returns above the risk-free rate.
    `periods` is the number of bars in a year.
    """
    count, total, squares = moments
    mean = total / count
    variance = (squares - total * mean) / (count - 1)
    ratio = mean * np.sqrt(periods / variance)
    return np.where(variance > 1e-12 * mean * mean + 1e-24, ratio, np.nan)


@np.errstate(all="ignore")
def growth_rate(growth: Any, years: Any) -> Any:
    """Return the yearly rate that compounds to the factor `growth` in `years`. Too short a time gives inf or NaN."""
    return np.where(years > 0, np.maximum(growth, 0.0) ** np.divide(1, years) - 1, np.nan)


def defined(value: Any) -> float | None:
    """Return the value as a float, or None if it is infinite or NaN."""
    return float(value) if math.isfinite(value) else None


def summarise(equity: Floats, closed_trades: int, basis: Basis, was_invested: bool) -> Summary:
    """Return the headline figures of an equity curve, which is in cents and starts at the account's first close.

    An account that was never invested took no risk, and so has no Sharpe ratio. Its returns vary only with weekends
    and with the rounding of its interest.
    """
    moments = np.empty((3, BLOCKS))
    sum_returns(equity, basis.risk_free if isinstance(basis.risk_free, np.ndarray) else None, 0, moments)
    sharpe = defined(sharpe_ratio(moments.sum(axis=1), basis.periods)) if was_invested else None
    growth = float(equity[-1] / equity[0])
    cagr = defined(growth_rate(growth, basis.years))
    return Summary(float(equity[-1]) / 100, growth - 1, cagr, sharpe, max_drawdown(equity), closed_trades)

"""The headline statistics of an equity curve, cheap enough to compute for every candidate of a sweep."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.stretches import STRETCH, first_outside
from sinnbot_runtime.compiling import compiled, inlined

Floats = NDArray[np.float64]
BLOCKS = 16  # returns are summed by stretch of time, so that a sweep can pick on some and score on others


class Summary(NamedTuple):
    """Ratios are fractions and drawdown is negative. None is "not defined", as for the Sharpe of a flat curve."""

    final_equity: float
    total_return: float
    cagr: float | None
    sharpe: float | None
    max_drawdown: float
    closed_trades: int


@inlined
def change_between(before: float, after: float) -> float:
    """A ruined account loses 100% once, and then nothing."""
    return max(after, 0.0) / before - 1 if before > 0 else 0.0


@compiled(nogil=True, allocates=False, fastmath={"reassoc", "nnan", "nsz"})
def scan(equity: Floats, late: int, moments: Floats) -> None:
    """Fill `moments` (3 × BLOCKS) with the count, sum and sum of squares of returns.

    The blocks divide a span that begins `late` bars before this curve does, and so line up with other curves'.
    """
    count = late + len(equity) - 1
    for block in range(BLOCKS):
        stretch = equity[max(count * block // BLOCKS - late, 0) : max(count * (block + 1) // BLOCKS - late, 0) + 1]
        total = squares = 0.0
        for i in range(len(stretch) - 1):
            change = change_between(stretch[i], stretch[i + 1])
            total += change
            squares += change * change
        moments[0, block], moments[1, block], moments[2, block] = len(stretch) - 1, total, squares


@compiled(nogil=True, allocates=False)
def max_drawdown(equity: Floats) -> float:
    """The deepest fall from an earlier peak, as a negative fraction."""
    peak = equity[0]
    worst = 1.0
    for start in range(0, len(equity), STRETCH):
        stretch = equity[start : start + STRETCH]
        if first_outside(stretch, worst * peak, peak) < len(stretch):
            for value in stretch:
                peak = max(peak, value)
                if value < worst * peak:
                    worst = value / peak
    return float(worst - 1)


@compiled(nogil=True, allocates=False)
def scan_excess(equity: Floats, rates: Floats, late: int, moments: Floats) -> None:
    """After `scan`, make its moments those of the returns less `rates`, of which each return has one."""
    count = late + len(equity) - 1
    for block in range(BLOCKS):
        total = squares = 0.0
        for i in range(max(count * block // BLOCKS - late, 0), max(count * (block + 1) // BLOCKS - late, 0)):
            excess = change_between(equity[i], equity[i + 1]) - rates[i]
            total += excess
            squares += excess * excess
        moments[1, block], moments[2, block] = total, squares


def sharpe_ratio(moments: Floats, periods: float, risk_free: float = 0.0) -> Any:
    """Annualised, from counts, sums and sums of squares along the first axis. NaN where returns do not vary."""
    by_kind = np.ascontiguousarray(moments, np.float64).reshape(3, -1)
    ratios = np.empty(by_kind.shape[1])
    _fill_sharpe_ratios(by_kind, float(periods), rate_per_period(risk_free, periods), ratios)
    return ratios.reshape(moments.shape[1:])


@compiled(nogil=True, allocates=False)
def _fill_sharpe_ratios(moments: Floats, periods: float, rate: float, ratios: Floats) -> None:
    for i in range(len(ratios)):
        count, total, squares = moments[0, i], moments[1, i], moments[2, i]
        mean = total / count
        variance = (squares - total * mean) / (count - 1)
        varies = variance > 1e-12 * mean * mean + 1e-24
        ratios[i] = (mean - rate) * np.sqrt(periods / variance) if varies else np.nan


def rate_per_period(yearly: float | Floats, periods: float) -> Any:
    return (1 + yearly) ** (1 / periods) - 1


def growth_rate(growth: Any, years: Any) -> Any:
    """The yearly rate that compounds to `growth`. Infinite or NaN over too short a time."""
    with np.errstate(all="ignore"):
        return np.where(years > 0, np.maximum(growth, 0.0) ** np.divide(1, years) - 1, np.nan)


def defined(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def summarise(equity: Floats, closed_trades: int, periods: float, risk_free: float | Floats = 0.0) -> Summary:
    """`equity` is in cents, from the close on which the account opened. `risk_free` may have a rate for each return."""
    moments = np.empty((3, BLOCKS))
    scan(equity, 0, moments)
    drawdown = max_drawdown(equity)
    if isinstance(risk_free, np.ndarray):
        scan_excess(equity, rate_per_period(risk_free, periods), 0, moments)
        risk_free = 0.0
    growth = float(equity[-1] / equity[0])
    cagr = growth_rate(growth, (len(equity) - 1) / periods)
    sharpe = sharpe_ratio(moments.sum(axis=1), periods, risk_free)
    return Summary(float(equity[-1]) / 100, growth - 1, defined(cagr), defined(sharpe), drawdown, closed_trades)

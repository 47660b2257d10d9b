"""This module computes the statistics beyond the headline ones. A statistic is None where it is not defined."""

import math

import numpy as np

from bot.engine.statistics.summary import Floats, change_between, defined
from sinnbot_runtime.compiling import compiled


@compiled(nogil=True)
def simple_returns(equity: Floats) -> Floats:
    """Return the change in equity over each bar after the first, as a fraction."""
    returns = np.empty(max(len(equity) - 1, 0))
    for i in range(len(returns)):
        returns[i] = change_between(equity[i], equity[i + 1])
    return returns


def share_of(amounts: Floats, equity: Floats) -> Floats:
    """Return each amount divided by its equity, or 0 where the equity is not positive."""
    return np.divide(amounts, equity, out=np.zeros(len(amounts)), where=equity > 0)


def drawdowns(equity: Floats) -> Floats:
    """Return how far equity is below its earlier peak on each row, as a negative fraction."""
    return equity / np.maximum.accumulate(equity) - 1


@compiled(nogil=True, allocates=False)
def longest_drawdown(equity: Floats) -> int:
    """Return the most bars in a row that equity spent below an earlier peak."""
    peak = equity[0]
    peak_row = longest = 0
    for row, value in enumerate(equity):
        if value >= peak:
            peak = value
            peak_row = row
        longest = max(longest, row - peak_row)
    return longest


def ratio(above: float | None, below: float) -> float | None:
    """Return `above / below`, or None if `above` is None, `below` is not positive or the quotient is not finite."""
    return None if above is None or not below > 0 else defined(above / below)


def volatility(returns: Floats, periods: float) -> float | None:
    """Return the yearly standard deviation of per-bar `returns`, of which there are `periods` in a year."""
    return math.sqrt(_covariance(returns, returns) * periods) if len(returns) > 1 else None


def sortino(excess: Floats, periods: float) -> float | None:
    """Return the yearly Sortino ratio of per-bar returns above the risk-free rate, with `periods` bars in a year."""
    losses = np.minimum(excess, 0.0)
    losses *= losses
    return ratio(excess.sum() * math.sqrt(periods / len(excess)), math.sqrt(losses.sum()))


def alpha_and_beta(excess: Floats, market: Floats, years: float) -> dict[str, float | None]:
    """Return the yearly alpha and the beta of an account against a market, over a span of so many `years`.

    `excess` and `market` are the returns of each above the risk-free rate, between the same closes.
    """
    beta = ratio(_covariance(excess, market), _covariance(market, market))
    return {"alpha": None if beta is None else ratio(excess.sum() - beta * market.sum(), years), "beta": beta}


@compiled(nogil=True, allocates=False, fastmath={"reassoc", "nsz"})
def _covariance(a: Floats, b: Floats) -> float:
    """Return the sample covariance of two arrays, or 0 if they are too short. Unlike `np.cov`, this copies neither."""
    count = len(a)
    if count < 2:
        return 0.0
    a_mean = b_mean = total = 0.0
    for i in range(count):
        a_mean += a[i]
        b_mean += b[i]
    a_mean /= count
    b_mean /= count
    for i in range(count):
        total += (a[i] - a_mean) * (b[i] - b_mean)
    return float(total / (count - 1))


def trade_record(profits: Floats) -> dict[str, float | None]:
    """Return the win rate and the profit factor, from the profit of each closed trade."""
    gains = profits[profits > 0]
    return {
        "win_rate": ratio(len(gains), len(profits)),
        "profit_factor": ratio(gains.sum(), -profits[profits < 0].sum()),
    }


def money_weighted_return(paid_in: Floats, years_left: Floats, final: float) -> float | None:
    """Return the one yearly rate at which these payments, each invested for its `years_left`, grow to `final`.

    The rate is found by bisection on its logarithm. Return None if no rate fits.
    """

    def surplus(log_rate: float) -> float:
        """Return how far the payments would exceed `final` if they grew at this continuously compounded rate."""
        return float(paid_in @ np.exp(log_rate * years_left) - final)

    high = 30 / max(years_left.max(), 1e-9)  # this is more than any real growth, and too little to overflow
    low = -high
    if not surplus(low) < 0 < surplus(high):
        return None
    for _ in range(60):
        middle = (low + high) / 2
        if surplus(middle) < 0:
            low = middle
        else:
            high = middle
    return defined(math.expm1(low)) if low < 700 else None


def deepest_drawdown(equity: Floats) -> tuple[int, int, int | None] | None:
    """Return the rows of the peak, the trough and the recovery of the deepest fall in equity.

    The recovery is None if equity never regained the peak. The whole answer is None if equity never fell.
    """
    falls = drawdowns(equity)
    trough = int(falls.argmin())
    if falls[trough] == 0:
        return None
    recoveries = trough + np.flatnonzero(falls[trough:] == 0)
    return int(np.flatnonzero(falls[:trough] == 0)[-1]), trough, int(recoveries[0]) if len(recoveries) else None

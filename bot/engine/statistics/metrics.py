"""This module computes the statistics beyond the headline ones. A statistic is None where it is not defined."""

import math

import numpy as np

from bot.engine.statistics.summary import Floats, change_between, defined, rate_per_period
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


def risk(returns: Floats, market: Floats, periods: float, risk_free: float | Floats) -> dict[str, float | None]:
    """Return the yearly volatility and Sortino ratio of per-bar `returns`, and their alpha and beta against `market`.

    `periods` is the number of bars in a year. `risk_free` is a yearly rate, or an array with one for each return.
    """
    count = len(returns)
    if count < 2:
        return dict.fromkeys(("volatility", "sortino", "alpha", "beta"))
    rates = np.full(count, rate_per_period(risk_free, periods))
    mean, market_mean, variance, downside, covariance, market_variance = _moments(returns, market, rates)
    beta = ratio(covariance, market_variance)
    return {
        "volatility": math.sqrt(variance * count / (count - 1) * periods),
        "sortino": ratio(mean * periods**0.5, math.sqrt(downside)),
        "alpha": None if beta is None else (mean - beta * market_mean) * periods,
        "beta": beta,
    }


@compiled(nogil=True, allocates=False, fastmath={"reassoc", "nnan", "nsz"})
def _moments(returns: Floats, market: Floats, rates: Floats) -> tuple[float, float, float, float, float, float]:
    """Return the averages from which `risk` computes its figures. An excess return is a return less its rate.

    In order, they are the mean excess return, the market's mean excess return, the variance of the plain returns, the
    mean square of the negative excess returns, the covariance of both excess returns, and the variance of the market's.
    """
    count = len(returns)
    own_mean = mean = market_mean = 0.0
    for i in range(count):
        own_mean += returns[i]
        mean += returns[i] - rates[i]
        market_mean += market[i] - rates[i]
    own_mean /= count
    mean /= count
    market_mean /= count
    variance = downside = covariance = market_variance = 0.0
    for i in range(count):
        excess = returns[i] - rates[i]
        swing = market[i] - rates[i] - market_mean
        variance += (returns[i] - own_mean) ** 2
        downside += min(excess, 0.0) ** 2
        covariance += excess * swing
        market_variance += swing * swing
    return mean, market_mean, variance / count, downside / count, covariance / count, market_variance / count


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

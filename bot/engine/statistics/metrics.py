"""The statistics beyond the headline ones. Each is None where it is not defined."""

import math

import numpy as np

from bot.engine.statistics.summary import Floats, change_between, defined, rate_per_period
from sinnbot_runtime.compiling import compiled


def simple_returns(equity: Floats) -> Floats:
    """One per bar after the first."""
    returns = np.empty(max(len(equity) - 1, 0))
    _fill_returns(equity, returns)
    return returns


@compiled(nogil=True, allocates=False)
def _fill_returns(equity: Floats, returns: Floats) -> None:
    for i in range(len(returns)):
        returns[i] = change_between(equity[i], equity[i + 1])


def share_of(amounts: Floats, equity: Floats) -> Floats:
    return np.divide(amounts, equity, out=np.zeros(len(amounts)), where=equity > 0)


def drawdowns(equity: Floats) -> Floats:
    return equity / np.maximum.accumulate(equity) - 1


@compiled(nogil=True, allocates=False)
def longest_drawdown(equity: Floats) -> int:
    """The most bars in a row spent below an earlier peak."""
    peak, peak_row, longest = equity[0], 0, 0
    for row in range(len(equity)):
        if equity[row] >= peak:
            peak, peak_row = equity[row], row
        longest = max(longest, row - peak_row)
    return longest


def ratio(above: float | None, below: float) -> float | None:
    return None if above is None or not below > 0 else defined(above / below)


def risk(returns: Floats, market: Floats, periods: float, risk_free: float | Floats) -> dict[str, float | None]:
    """Volatility and Sortino, and yearly alpha and beta against the `market` returns."""
    count = len(returns)
    if count < 2:
        return dict.fromkeys(("volatility", "sortino", "alpha", "beta"))
    rates = np.empty(count)
    rates[:] = rate_per_period(risk_free, periods)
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
    """All but the `returns`' own variance are of what they and the `market` earned above the `rates`."""
    count, own_mean, mean, market_mean = len(returns), 0.0, 0.0, 0.0
    for i in range(count):
        own_mean += returns[i]
        mean += returns[i] - rates[i]
        market_mean += market[i] - rates[i]
    own_mean, mean, market_mean = own_mean / count, mean / count, market_mean / count
    variance = downside = covariance = market_variance = 0.0
    for i in range(count):
        excess, swing = returns[i] - rates[i], market[i] - rates[i] - market_mean
        variance += (returns[i] - own_mean) ** 2
        downside += min(excess, 0.0) ** 2
        covariance += excess * swing
        market_variance += swing * swing
    return mean, market_mean, variance / count, downside / count, covariance / count, market_variance / count


def trade_record(profits: Floats) -> dict[str, float | None]:
    """From the profit of each closed trade."""
    gains, losses = profits[profits > 0], profits[profits < 0]
    return {
        "win_rate": ratio(len(gains), len(profits)),
        "profit_factor": ratio(float(gains.sum()), float(-losses.sum())),
    }


def money_weighted_return(paid_in: Floats, years_left: Floats, final: float) -> float | None:
    """The one yearly rate at which these payments, each invested for its own time, come to `final`."""

    def surplus(log_rate: float) -> float:
        return float(paid_in @ np.exp(log_rate * years_left) - final)

    reach = 30 / max(years_left.max(), 1e-9)  # beyond any growth, and short of overflow
    low, high = -reach, reach
    if not surplus(low) < 0 < surplus(high):
        return None
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if surplus(middle) < 0 else (low, middle)
    return defined(math.expm1(low)) if low < 700 else None


def deepest_drawdown(equity: Floats) -> tuple[int, int, int | None] | None:
    """The rows of its peak, its trough and its recovery, if there was one. None if equity never fell."""
    falls = drawdowns(equity)
    trough = int(falls.argmin())
    if falls[trough] == 0:
        return None
    recoveries = trough + np.flatnonzero(falls[trough:] == 0)
    return int(np.flatnonzero(falls[:trough] == 0)[-1]), trough, int(recoveries[0]) if len(recoveries) else None

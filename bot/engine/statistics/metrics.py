"""The statistics beyond the headline ones. Each is None where it is not defined."""

import math

import numpy as np

from bot.engine.statistics.summary import Floats, defined, rate_per_period


def simple_returns(equity: Floats) -> Floats:
    """One per bar after the first. A ruined account loses 100% once, and then nothing."""
    before, after = equity[:-1], np.maximum(equity[1:], 0.0)
    return np.divide(after, before, out=np.ones(len(before)), where=before > 0) - 1


def share_of(amounts: Floats, equity: Floats) -> Floats:
    return np.divide(amounts, equity, out=np.zeros(len(amounts)), where=equity > 0)


def drawdowns(equity: Floats) -> Floats:
    return equity / np.maximum.accumulate(equity) - 1


def longest_drawdown(equity: Floats) -> int:
    """The most bars in a row spent below an earlier peak."""
    peaks = np.flatnonzero(equity >= np.maximum.accumulate(equity))
    return int(np.diff(peaks, append=len(equity)).max() - 1)


def ratio(above: float | None, below: float) -> float | None:
    return None if above is None or not below > 0 else defined(above / below)


def risk(returns: Floats, market: Floats, periods: float, risk_free: float | Floats) -> dict[str, float | None]:
    """Volatility and Sortino, and yearly alpha and beta against the `market` returns."""
    if len(returns) < 2:
        return dict.fromkeys(("volatility", "sortino", "alpha", "beta"))
    rate = rate_per_period(risk_free, periods)
    excess, market = returns - rate, market - rate
    downside = float(np.sqrt(np.mean(np.minimum(excess, 0.0) ** 2)))
    beta = ratio(float(np.mean(excess * (market - market.mean()))), float(market.var()))
    return {
        "volatility": float(returns.std(ddof=1) * periods**0.5),
        "sortino": ratio(float(excess.mean() * periods**0.5), downside),
        "alpha": None if beta is None else float(np.mean(excess - beta * market) * periods),
        "beta": beta,
    }


def trade_record(profits: Floats) -> dict[str, float | None]:
    """From the profit of each closed trade."""
    return {
        "win_rate": ratio(float((profits > 0).sum()), len(profits)),
        "profit_factor": ratio(float(profits[profits > 0].sum()), float(-profits[profits < 0].sum())),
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

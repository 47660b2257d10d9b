"""The statistics beyond the headline ones. Each is None where it is not defined."""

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


def risk(returns: Floats, market: Floats, periods: float, risk_free: float) -> dict[str, float | None]:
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

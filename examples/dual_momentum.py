"""Antonacci's dual momentum: sinnbot backtest examples/dual_momentum.py:dual_momentum SPY EFA AGG"""

from strategies import above, rebalance, returns, top_k


def dual_momentum(bars, bonds: str = "AGG", hurdle: float = 0.0):
    """At each month's end, hold the fund with the best year if that beat the `hurdle`, and otherwise the bonds."""
    year = returns(bars.frame(bars.close), 252).drop(columns=bonds)
    best = top_k(year, 1) * above(year, hurdle).fillna(0)
    return rebalance(best.assign(**{bonds: 1 - best.sum(axis=1, min_count=1)}), bars, on="last")

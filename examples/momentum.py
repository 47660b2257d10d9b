"""Momentum rotation: sinnbot backtest examples/momentum.py:momentum"""

from strategies import rebalance, returns, top_k


def momentum(bars, months: int = 6, picks: int = 2):
    """Each month, hold the stocks that rose most."""
    winners = top_k(returns(bars.close, 21 * months), picks)
    return rebalance(winners / picks, bars, every="month")

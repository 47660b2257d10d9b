"""A monthly saver. Try: sinnbot backtest examples/saver.py:sixty_forty SPY IEF --deposit 500"""

import pandas as pd

from strategies import rebalance


def sixty_forty(bars, stocks: str = "SPY", bonds: str = "IEF"):
    """Keep 60% in stocks and 40% in bonds."""
    weights = pd.DataFrame(0.0, bars.times, bars.symbols)
    weights[stocks] = 0.6
    weights[bonds] = 0.4
    return rebalance(weights, bars, every="month")

"""This strategy watches an index that it does not trade.

Try: sinnbot backtest examples/regime_filter.py:regime_filter prices/ --watch SPY.csv
"""

from strategies import above, equal_share, sma


def regime_filter(bars, days: int = 200, index: str = "SPY"):
    """Hold every symbol while the index is above its average, and none while it is below."""
    close = bars.watched[index].close
    return above(close, sma(close, days)) * equal_share(bars)

"""Mean reversion: sinnbot backtest examples/mean_reversion.py:dip"""

from strategies import above, below, between, bollinger, equal_share, rsi


def dip(bars, window: int = 20, oversold: float = 35):
    """Buy an oversold close under the lower band, and sell once it is back above the average."""
    bands = bollinger(bars.close, window)
    enter = below(bars.close, bands.lower) * below(rsi(bars.close), oversold)
    return between(enter, leave=above(bars.close, bands.middle)) * equal_share(bars)

"""Faber's ten-month average: sinnbot backtest examples/faber.py:faber"""

from strategies import above, equal_share, rebalance, sma, timeframe


def faber(bars, months: int = 10):
    """At each month's end, hold the symbols that closed above their average of month-end closes."""
    rising = timeframe(bars, "month", lambda monthly: above(monthly.close, sma(monthly.close, months)))
    return rebalance(rising * equal_share(bars), bars, on="last")

"""This strategy stays out of each stock around its earnings reports.

Try: sinnbot backtest examples/avoid_earnings.py:avoid_earnings prices/ --series earnings=earnings.csv,ahead=14
"""

from strategies import above, bars_until, equal_share


def avoid_earnings(bars):
    """Stay out from the open before a report's day to the second open after it, whatever the hour of the report."""
    return above(bars_until(bars, "earnings"), 2) * equal_share(bars)

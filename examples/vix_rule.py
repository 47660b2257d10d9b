"""This strategy trades on a series that is not one of its prices.

Try: sinnbot backtest examples/vix_rule.py:vix_rule prices/ --series vix=vix.csv
"""

from strategies import above, below, between, equal_share


def vix_rule(bars, calm: float = 20, fear: float = 30):
    """Sell when the VIX goes over `fear`, and buy again once it is back under `calm`."""
    vix = bars.series["vix"]
    return between(below(vix, calm), above(vix, fear)) * equal_share(bars)

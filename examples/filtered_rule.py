"""The network as a filter on the rule: sinnbot backtest examples/filtered_rule.py:filtered"""

from strategies import above, forecast, rise_fall, sma


def filtered(bars, rise: float = 0.05, fall: float = 0.05, days: int = 10):
    """Follow the rule, but only while the network's recent forecasts point up."""
    hopeful = above(sma(forecast(bars).expected, days), 0)
    return rise_fall(bars, rise, fall) * hopeful

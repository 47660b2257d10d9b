"""The network as a filter on the rise-fall rule. Try: sinnbot backtest examples/filtered_rule.py:filtered"""

from strategies import below, forecast, rise_fall, sma


def filtered(bars, rise: float = 0.05, fall: float = 0.05, days: int = 5):
    """Follow the rise-fall rule, but stay out while the network's outlook is worse than usual."""
    gloomy = below(sma(forecast(bars).outlook, days), 0)
    return rise_fall(bars, rise, fall) * (1 - gloomy)

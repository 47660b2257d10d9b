"""The size of market impact, which the engine charges and strategies reckon with."""

IMPACT = 0.5  # an order moves the price by this × volatility × √(its share of the bar's volume)

"""The numbers that strategies and the engine must agree on."""

TOLERANCE = 1e-9  # relative, for limits and thresholds: 21 × 1/21 is 1, and 12.00 to 12.60 is a 5% rise
IMPACT = 0.5  # an order moves the price by this × volatility × √(its share of the bar's volume)

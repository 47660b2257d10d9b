"""This module holds the numbers that strategies and the engine must agree on."""

# Limits and thresholds allow for this much relative rounding error. So 21 weights of 1/21 add up to 1, and a move from
# 12.00 to 12.60 counts as a 5% rise.
TOLERANCE = 1e-9
# An order moves the price by the fraction IMPACT × volatility × √(the order's share of the bar's volume).
IMPACT = 0.5

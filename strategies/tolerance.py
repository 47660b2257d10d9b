"""Limits and thresholds compare with this relative tolerance: 21 × 1/21 is 1, and 12.00 to 12.60 is a 5% rise."""

TOLERANCE = 1e-9

"""Strategies side by side, on the same dates and costs."""

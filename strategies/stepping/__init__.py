"""This package runs per-bar strategies, whose `step` function sees its position at each close and returns an order."""

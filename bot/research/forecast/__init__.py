"""This package scores the network's forecasts out of sample, and compares them with simpler models."""

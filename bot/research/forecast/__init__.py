"""The record of the network's forecasts, beside simpler models."""

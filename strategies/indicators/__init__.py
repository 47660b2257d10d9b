"""Causal building blocks: technical indicators, conditions, rankings and rebalancing."""

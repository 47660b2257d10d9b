"""Causal building blocks: technical indicators, the selection of symbols by them, and rebalancing."""

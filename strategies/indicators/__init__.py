"""Causal building blocks: technical indicators, and the selection of symbols by them."""

"""This package holds the causal building blocks of strategies: indicators, conditions, rankings and rebalancing."""

"""This package trades a paper account at the broker Alpaca. docs/alpaca.md says how that differs from a backtest."""

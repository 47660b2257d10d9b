"""Alpaca's paper account as a broker. docs/alpaca.md says how it differs from a backtest."""

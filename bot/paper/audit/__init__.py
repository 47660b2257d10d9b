"""Whether the books add up, and why they differ from a backtest."""

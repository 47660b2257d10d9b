"""One backtest for each candidate setting, and what picking the best is worth."""

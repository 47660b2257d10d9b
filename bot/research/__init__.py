"""Questions asked of the engine: one backtest, a sweep, a comparison, and whether the answer was luck."""

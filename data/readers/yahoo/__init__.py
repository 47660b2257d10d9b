"""Daily and intraday bars from Yahoo, kept in the local store as they traded."""

"""Daily bars from Yahoo, kept in a local store as they traded."""

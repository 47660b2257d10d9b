"""Daily and intraday bars from Alpaca's market data, and the HTTP client that the broker uses too."""

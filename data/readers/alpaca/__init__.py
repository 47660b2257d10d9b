"""This package fetches bars from Alpaca's market data, and has the HTTP client that the Alpaca broker uses too."""

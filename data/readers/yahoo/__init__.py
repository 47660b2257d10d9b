"""This package fetches daily and intraday bars from Yahoo, and keeps them in the price store as they traded."""

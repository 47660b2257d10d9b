"""This package reads and writes the trade log. No other code has SQL for it."""

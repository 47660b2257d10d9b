"""The kernel is the compiled code that takes an account through a bar: events, fills, valuation and new orders."""

"""The trade log. This is the only code with its SQL."""

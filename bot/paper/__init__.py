"""Paper trading: one idempotent tick, a trade log that makes it safe to repeat, and a daemon that wakes it."""

"""The long-running process: when to tick, and how people hear of it."""

"""A feed reads the daemon's sources, and decides which of their bars go into the trade log."""

"""Where new bars come from, and which of them are taken."""

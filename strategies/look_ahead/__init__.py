"""Finding out whether a strategy knows the future."""

"""From a source's raw columns to bars that can be trusted, and what is said about those that cannot."""

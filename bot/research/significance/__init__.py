"""Whether a result was luck."""

"""The brokers, by the name that a config gives them."""

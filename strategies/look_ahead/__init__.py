"""This package finds out whether a strategy looks ahead, which means that it uses bars that were not yet known."""

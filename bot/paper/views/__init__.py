"""This package gives what the commands and the dashboard show, as plain values. Nothing here writes to the log."""

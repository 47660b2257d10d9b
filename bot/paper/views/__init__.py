"""What the commands and the dashboard show, as plain values and tables. Nothing here writes to the log."""

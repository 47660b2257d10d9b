"""What the dashboard shows, as tables and series. Nothing here writes to the log."""

"""The long-running process: when to run a tick, and how to alert the user to what happened."""

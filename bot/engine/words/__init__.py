"""What happened in an account, for people to read."""

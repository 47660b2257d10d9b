"""What Yahoo and Alpaca share: when a bar is final, and the local store."""

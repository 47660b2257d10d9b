"""What Yahoo and Alpaca share: which feeds there are, when a bar is final, and the local store."""

"""A broker fills an account's orders. Code outside this folder works with any broker, through `interface.Broker`."""

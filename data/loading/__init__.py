"""This package is the top floor of `data`. It takes a user's sources through the readers and checks to `Bars`."""

"""This package has what Yahoo and Alpaca share: when a bar is final, the price store, and the steps of a refresh."""

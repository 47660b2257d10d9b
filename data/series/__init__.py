"""This package holds the data beside the traded prices: series of numbers or events, watched symbols and rates."""

"""Dated tables beside the traded prices: series of numbers or events, watched symbols, rates and deposits."""

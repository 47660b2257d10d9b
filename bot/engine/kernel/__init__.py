"""The compiled steps of a bar: events, fills, valuation and the next orders."""

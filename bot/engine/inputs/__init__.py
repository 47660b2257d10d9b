"""Bars, rules and strategies in the form that the compiled steps read."""

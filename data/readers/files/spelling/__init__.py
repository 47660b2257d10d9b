"""This package parses the ways in which people write a number, a date or a period in a cell."""

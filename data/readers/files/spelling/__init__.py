"""How people write a number, a date or a period in a cell."""

"""This package reads tables as people save them. `table.py` reads any table, and other modules interpret it."""

"""Tables as people save them. `table.py` reads any of them, and the schemas say what the columns mean."""

"""Price files as people save them. General rules and a table of column names; no parser per vendor."""

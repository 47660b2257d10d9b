"""Pages, charts and tables of results that were computed elsewhere."""

"""This package presents results that were computed elsewhere, as pages, charts, tables and text."""

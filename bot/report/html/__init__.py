"""This package holds what pages are made of: blocks, charts, colours and templates."""

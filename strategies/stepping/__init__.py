"""Strategies that decide bar by bar: they see their position, and answer with an order."""

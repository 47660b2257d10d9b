"""Figures from an equity curve and a ledger."""

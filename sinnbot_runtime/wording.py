"""This module formats a strategy's signal values, for both backtests and the paper trade log.

It imports nothing heavy, so that reading the log stays quick.
"""

from collections.abc import Mapping


def named_values(values: Mapping[str, float]) -> str:
    """Return signal names and their values as one line of text, such as "rsi 4.213, rising yes"."""
    return ", ".join(f"{name} {_format_value(value)}" for name, value in values.items())


def _format_value(value: float) -> str:
    """Return a signal's value as text: "yes" or "no" for a boolean, and five significant digits for a number."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.5g}"

"""Words that a backtest and the trade log share. It imports nothing heavy, so that reading the log stays quick."""

from collections.abc import Mapping


def named_values(values: Mapping[str, float]) -> str:
    """Such as "rsi 4.213, rising yes"."""
    return ", ".join(f"{name} {_shown(value)}" for name, value in values.items())


def _shown(value: float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.5g}"

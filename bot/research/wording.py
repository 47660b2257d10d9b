"""Small pieces of the sentences that results give about themselves."""

from pathlib import PurePath

from bot.engine.rules import split_spread


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 year" or "1,200 years"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def money(amount: float) -> str:
    """Format an amount of money. Cents are shown only under 1,000."""
    return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{amount:,.2f}"


def flow(amount: float) -> str:
    """Put deposits less withdrawals into words, such as "1,200 paid in"."""
    return f"{money(abs(amount))} {'paid in' if amount > 0 else 'taken out'}"


def rate_name(rate: float | str) -> str:
    """Name a yearly rate: a number as a percentage, and a series by its name or that of its file, with any spread."""
    if not isinstance(rate, str):
        return f"{100 * rate:g}%"
    name, spread = split_spread(rate)
    return PurePath(name.partition(",")[0]).name + (f" {100 * spread:+g}%" if spread else "")


def signed(ratio: float) -> str:
    """Format a ratio with two decimals and its sign. A ratio that rounds to zero has no sign."""
    return f"{ratio:+.2f}" if round(ratio, 2) else "0.00"

"""The tables that several `paper` commands print."""

from collections.abc import Callable
from typing import Any

from bot.cli.output import show, show_table
from bot.report.formatting import PRICE, number


def show_accounts(found: dict[str, Any], label: Callable[[str], str]) -> None:
    """Stopped accounts come last."""
    accounts = sorted(found["accounts"].items(), key=lambda item: bool(item[1]["stopped"]))
    rows = [
        (
            name,
            each["state"],
            label(each["time"]),
            *(f"{each[key]:,.2f}" for key in ("equity", "cash", "profit")),
            len(each["orders"]),
        )
        for name, each in accounts
    ]
    show_table_or(
        "No account has opened.", ["Account", "State", "As of", "Equity", "Cash", "Profit", "Orders"], rows, 3
    )
    for name, each in accounts:
        if each["stopped"]:
            show(f"{name} was stopped on {each['stopped'][:10]}: it is no longer in the config.")
        if each["announced"]:
            show(f"{name}'s cash will change by {each['announced']:+,.2f} at the next close.")
        if each["kept_out"]:
            show(f"{name} stays out of {', '.join(each['kept_out'])} until resumed.")


def shares_and_price(row: dict[str, Any]) -> tuple[str, str]:
    return f"{row['shares']:,.10g}", number(row["price"], PRICE)


def show_table_or(otherwise: str, header: list[str], rows: list[Any], left: int) -> None:
    if rows:
        show_table(header, rows, left)
    else:
        show(otherwise)

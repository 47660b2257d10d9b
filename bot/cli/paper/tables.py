"""The tables that several `paper` commands print."""

from typing import Any

from bot.cli.output import show, show_table


def show_accounts(found: dict[str, Any]) -> None:
    rows = [
        (
            name,
            each["state"],
            each["time"],
            *(f"{each[key]:,.2f}" for key in ("equity", "cash", "profit")),
            len(each["orders"]),
        )
        for name, each in found["accounts"].items()
    ]
    show_table_or(
        "No account has opened.", ["Account", "State", "As of", "Equity", "Cash", "Profit", "Orders"], rows, 3
    )


def shares_and_price(row: dict[str, Any]) -> tuple[str, str]:
    return f"{row['shares']:,.10g}", f"{row['price']:,.4f}"


def show_table_or(otherwise: str, header: list[str], rows: list[Any], left: int) -> None:
    if rows:
        show_table(header, rows, left)
    else:
        show(otherwise)

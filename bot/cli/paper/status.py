"""`sinnbot paper status` prints the daemon's health, and each account's money, positions and pending orders."""

from typing import Any

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, visiting
from bot.paper.store.rows import JsonObject, Label
from bot.report.formatting import PRICE, number


def status(account: Account = None, config: ConfigFile = CONFIG, db: Db = None, as_json: Json = False) -> None:
    """Show cash, profit, positions and pending orders. Exits 1 when unhealthy.

    \b
    Example:
      sinnbot paper status --account neural
    """
    from bot.paper.clock import Clock
    from bot.paper.views.status import read_status

    with visiting(config, db) as journal:
        report = read_status(journal, Clock().now(), account)
        label = journal.labels()
    if as_json:
        show_json(report)
    else:
        _show_status(report, label)
    raise typer.Exit(0 if report["healthy"] else 1)


def show_accounts(report: JsonObject, label: Label) -> None:
    """Print a table with a line for each account in a status `report`, and notes below. Stopped accounts come last."""
    accounts = sorted(report["accounts"].items(), key=lambda item: bool(item[1]["stopped"]))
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
        for symbol in each["kept_out"]:
            show(f"{name} stays out of {symbol}, until `resume --symbol {symbol}`.")


def shares_and_price(row: JsonObject) -> tuple[str, str]:
    """Return the shares and the price of a fill or a position, formatted for a table."""
    return f"{row['shares']:,.10g}", number(row["price"], PRICE)


def show_table_or(otherwise: str, header: list[str], rows: list[Any], left: int) -> None:
    """Print a table whose first `left` columns are aligned left, or the text `otherwise` if it has no rows."""
    if rows:
        show_table(header, rows, left)
    else:
        show(otherwise)


def _show_status(report: JsonObject, label: Label) -> None:
    """Print the result of `read_status` for people: the health, the accounts, their positions and their orders."""
    from bot.engine.words.orders import describe_levels

    if report["replay"]:
        show("This is a replay. Its trades were made on past prices.")
    else:
        health = "Healthy" if report["healthy"] else "UNHEALTHY"
        show(f"{health}; the daemon is {'' if report['running'] else 'not '}running.")
        show(f"Last run {report['last_run'] or 'never'}, next {report['next_run'] or 'when there is a new bar'}.")
    for subject, text in report["problems"].items():
        show(f"{subject}: {text}")
    show()
    show_accounts(report, label)
    show()
    accounts = report["accounts"].items()
    positions = [
        (name, held["symbol"], *shares_and_price(held), f"{held['value']:,.2f}", ", ".join(describe_levels(held)))
        for name, each in accounts
        for held in each["positions"]
    ]
    show_table_or("No positions.", ["Account", "Holds", "Shares", "Price", "Value", "Exits"], positions, left=2)
    show()
    orders = [
        (
            name,
            order["symbol"],
            label(order["due"]) if order["due"] else "next bar",
            order["status"],
            order["reason"],
            _size(order),
            ", ".join([*_timing(order), *describe_levels(order)]),
        )
        for name, each in accounts
        for order in each["orders"]
    ]
    show_table_or(
        "No pending orders.", ["Account", "Order", "Due", "Status", "Reason", "Shares", "Terms"], orders, left=5
    )


def _timing(order: JsonObject) -> list[str]:
    """Return an order's type in a list if it is "market" or "at close". Any other type shows by its prices."""
    return [order["type"]] if order["type"] in ("market", "at close") else []


def _size(order: JsonObject) -> str:
    """Format an order's shares as sent to the broker, and as decided if a cut or a split made the two differ."""
    if order["sent"] in (0, order["shares"]):
        return f"{order['shares']:,.10g}"
    return f"{order['sent']:,.10g} ({order['shares']:,.10g} decided)"

from collections.abc import Callable
from typing import Any

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, visiting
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
        found = read_status(journal, Clock().now(), account)
        label = journal.labels()
    if as_json:
        show_json(found)
    else:
        _show_status(found, label)
    raise typer.Exit(0 if found["healthy"] else 1)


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


def _show_status(found: dict[str, Any], label: Callable[[str], str]) -> None:
    from bot.engine.words.orders import describe_levels

    if found["replay"]:
        show("This is a replay. Its trades were made on past prices.")
    else:
        health = "Healthy" if found["healthy"] else "UNHEALTHY"
        show(f"{health}; the daemon is {'' if found['running'] else 'not '}running.")
        show(f"Last run {found['last_run'] or 'never'}, next {found['next_run'] or 'when there is a new bar'}.")
    for subject, text in found["problems"].items():
        show(f"{subject}: {text}")
    show()
    show_accounts(found, label)
    show()
    accounts = found["accounts"].items()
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


def _timing(order: dict[str, Any]) -> list[str]:
    """The other types show by their prices."""
    return [order["type"]] if order["type"] in ("market", "at close") else []


def _size(order: dict[str, Any]) -> str:
    """What went to the broker, which a cut or a split can make differ from what was decided."""
    if order["sent"] in (0, order["shares"]):
        return f"{order['shares']:,.10g}"
    return f"{order['sent']:,.10g} ({order['shares']:,.10g} decided)"

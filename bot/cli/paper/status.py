from collections.abc import Callable
from typing import Any

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, visiting
from bot.cli.paper.tables import shares_and_price, show_accounts, show_table_or


def status(account: Account = None, config: ConfigFile = CONFIG, db: Db = None, as_json: Json = False) -> None:
    """Show cash, profit, positions and pending orders. Exits 1 when unhealthy.

    \b
    Example:
      sinnbot paper status --account neural
    """
    from bot.paper import queries
    from bot.paper.clock import Clock

    with visiting(config, db) as journal:
        found = queries.status(journal, Clock().now(), account)
        label = journal.labels()
    if as_json:
        show_json(found)
    else:
        _show_status(found, label)
    raise typer.Exit(0 if found["healthy"] else 1)


def _show_status(found: dict[str, Any], label: Callable[[str], str]) -> None:
    from bot.engine.wording import describe_levels

    runs = f"last run {found['last_run'] or 'never'}, next {found['next_run'] or 'when there is a new bar'}"
    show(
        f"{'Healthy' if found['healthy'] else 'UNHEALTHY'}; the daemon is {'' if found['running'] else 'not '}running."
    )
    show(f"{runs[0].upper()}{runs[1:]}.")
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
            ", ".join([order["type"]] * (order["type"] in ("market", "at close")) + describe_levels(order)),
        )
        for name, each in accounts
        for order in each["orders"]
    ]
    show_table_or(
        "No pending orders.", ["Account", "Order", "Due", "Status", "Reason", "Shares", "Terms"], orders, left=5
    )


def _size(order: dict[str, Any]) -> str:
    """What went to the broker, which a cut or a split can make differ from what was decided."""
    if order["sent"] in (0, order["shares"]):
        return f"{order['shares']:,.10g}"
    return f"{order['sent']:,.10g} ({order['shares']:,.10g} decided)"

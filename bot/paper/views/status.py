"""This module gives the daemon's health and each account's standing as plain values, for `paper status`.

A health check runs that every minute, so the engine, which is slow to import, waits until an account needs it.
"""

import collections
from datetime import datetime
from typing import TYPE_CHECKING

from bot.engine.rules import Rules
from bot.engine.state import AccountState
from bot.paper.commands import announced_cents, command_state, stopped_since
from bot.paper.health import current_health, is_healthy
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, JsonObject, Order

if TYPE_CHECKING:
    from bot.engine.exits import Exits


def read_status(journal: Journal, now: datetime, only: str | None = None) -> JsonObject:
    """Return the JSON of `paper status`: the daemon's health, and a summary of each account or of `only` one."""
    with journal.reading():
        health = current_health(journal, now)
        accounts = {log.name: _account(log, saved) for log in journal.accounts(only) if (saved := log.checkpoint())}
    return {
        "healthy": is_healthy(journal, health.problems),
        "running": health.running,
        "replay": journal.is_replay(),
        "last_run": health.last_run,
        "next_run": health.next_run,
        "problems": health.problems,
        "accounts": accounts,
    }


def order_values(order: Order) -> JsonObject:
    """Return an order's fields as `paper status` and `paper why` show them, without the internal prices."""
    return {name: value for name, value in order._asdict().items() if name not in ("price", "price_cap")}


def _account(log: AccountLog, saved: Checkpoint) -> JsonObject:
    """Return one account's part of the status: its state, money, positions and pending orders."""
    settings = saved.settings.values
    state = saved.state
    commands = log.commands()
    commanded = command_state(commands, saved)
    stopped = stopped_since(commands)
    cash = round(settings["rules"]["cash"] * 100)
    equity = saved.equity_cents
    deposited = state.book["deposited"]
    exits = _exits(state, Rules.of(settings["rules"]))
    return {
        "strategy": settings["strategy"],
        "broker": settings["broker"],
        "state": "stopped" if stopped else commanded.activity,
        "opened": log.opened(),
        "stopped": stopped,
        "kept_out": sorted(commanded.kept_out),
        "time": saved.time,
        "cash": state.book["cash"] / 100,
        "equity": equity / 100,
        "deposited": deposited / 100,
        "announced": announced_cents(commanded, saved) / 100,
        "profit": (equity - cash - deposited) / 100,
        "total_return": _total_return(log, cash, equity),
        "positions": [
            {"symbol": symbol, "shares": shares, "price": price, "value": round(shares * price, 2)}
            | {name: getattr(exits.get(symbol), name, None) for name in ("stop_price", "take_profit_price")}
            for symbol, shares, price in zip(state.symbols, state.positions["shares"], state.prices, strict=True)
            if shares
        ],
        "orders": [order_values(order) for order in log.pending_orders(saved)],
    }


def _exits(state: AccountState, rules: Rules) -> dict[str, "Exits"]:
    """Return the stop and take-profit levels of the holdings by symbol.

    The engine is imported only if there may be any.
    """
    if not (state.book["per_bar"] or rules.stop_loss or rules.trailing_stop or rules.take_profit):
        return {}
    from bot.engine.exits import exits_of

    return exits_of(state, rules)


def _total_return(log: AccountLog, cash: int, equity: int) -> float:
    """Return an account's return from its starting `cash` to its `equity` now, leaving out deposits.

    Both are in cents. Only the closes at which money came or went are read, so this is quick on a long log.
    """
    paid = collections.Counter[str]()
    for entry in log.deposits():
        paid[entry.time] += entry.cash_cents
    flows = [(paid[time], close.equity_cents) for time in paid for close in log.equity(time, 1) if close.time == time]
    if not flows:
        return equity / cash - 1
    from bot.paper.views.accounts import growth

    cents = [cash, *(after for _, after in flows), equity]
    return float(growth(cents, range(1, len(flows) + 1), [amount for amount, _ in flows])[-1] - 1)

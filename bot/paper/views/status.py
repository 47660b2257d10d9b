"""The daemon's health and each account's standing, as plain values: `paper status`.

A health check runs that every minute, so the engine, which is slow to import, waits until an account needs it.
"""

import collections
from datetime import datetime
from typing import Any

from bot.engine.rules import Rules
from bot.engine.state import AccountState
from bot.paper.commands import Stance, stance_of, stopped_since
from bot.paper.health import current_health, is_healthy
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Order


def read_status(journal: Journal, now: datetime, only: str | None = None) -> dict[str, Any]:
    with journal.reading():
        health = current_health(journal, now)
        accounts = {log.name: _account(log, saved) for log in journal.accounts(only) if (saved := log.checkpoint())}
    return {
        "healthy": is_healthy(health),
        "running": health.running,
        "replay": journal.is_replay(),
        "last_run": health.last_run,
        "next_run": health.next_run,
        "problems": health.problems,
        "accounts": accounts,
    }


def order_values(order: Order) -> dict[str, Any]:
    return {name: value for name, value in order._asdict().items() if name not in ("price", "price_cap")}


def _account(log: AccountLog, saved: Checkpoint) -> dict[str, Any]:
    settings, state, commands = saved.settings.values, saved.state, log.commands()
    stance, stopped = stance_of(commands, saved), stopped_since(commands)
    cash, equity, deposited = round(settings["rules"]["cash"] * 100), saved.equity_cents, state.book["deposited"]
    levels = _levels(state, Rules.of(settings["rules"]))
    return {
        "strategy": settings["strategy"],
        "broker": settings["broker"],
        "state": "stopped" if stopped else _activity(stance),
        "opened": log.opened(),
        "stopped": stopped,
        "kept_out": sorted(stance.kept_out),
        "time": saved.time,
        "cash": state.book["cash"] / 100,
        "equity": equity / 100,
        "deposited": deposited / 100,
        "announced": (state.book["arriving"] - state.book["leaving"]) / 100,
        "profit": (equity - cash - deposited) / 100,
        "total_return": _total_return(log, cash, equity),
        "positions": [
            {"symbol": symbol, "shares": shares, "price": price, "value": round(shares * price, 2)}
            | dict(zip(("stop_price", "take_profit_price"), levels.get(symbol, (None, None)), strict=True))
            for symbol, shares, price in zip(state.symbols, state.positions["shares"], state.prices, strict=True)
            if shares
        ],
        "orders": [order_values(order) for order in log.pending_orders(saved)],
    }


def _levels(state: AccountState, rules: Rules) -> dict[str, tuple[float | None, float | None]]:
    """The stop and the take-profit of the holdings that may have any."""
    if not (state.book["per_bar"] or rules.stop_loss or rules.trailing_stop or rules.take_profit):
        return {}
    from bot.engine.exits import exits_of

    return {symbol: (each.stop_price, each.take_profit_price) for symbol, each in exits_of(state, rules).items()}


def _total_return(log: AccountLog, cash: int, equity: int) -> float:
    """Only the closes at which money came or went matter."""
    paid: collections.Counter[str] = collections.Counter()
    for entry in log.deposits():
        paid[entry.time] += entry.cash_cents
    flows = [(paid[time], close.equity_cents) for time in paid for close in log.equity(time, 1) if close.time == time]
    if not flows:
        return equity / cash - 1
    from bot.paper.views.accounts import growth

    cents = [cash, *(after for _, after in flows), equity]
    return float(growth(cents, range(1, len(flows) + 1), [amount for amount, _ in flows])[-1] - 1)


def _activity(stance: Stance) -> str:
    if stance.paused:
        return "paused"
    if stance.flattened:
        return "flattened"
    return "halted" if stance.halted else "trading"

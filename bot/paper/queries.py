"""What the log says, as plain values, for `status`, `trades` and `why`."""

from datetime import datetime
from typing import Any

from bot.engine.kernel.codes import Reason, words
from bot.paper.health import current_health, is_healthy
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Decision, LoggedFill, Order
from sinnbot_runtime.errors import InputError, unknown


def status(journal: Journal, now: datetime, only: str | None = None) -> dict[str, Any]:
    with journal.reading():
        health = current_health(journal, now)
        accounts = {log.name: _account(log, saved) for log in journal.accounts(only) if (saved := log.checkpoint())}
    return {
        "healthy": is_healthy(health),
        "running": health.running,
        "last_run": health.last_run,
        "next_run": health.next_run,
        "problems": health.problems,
        "accounts": accounts,
    }


def fills(
    journal: Journal, account: str | None, symbol: str | None, start: str | None, end: str | None
) -> list[LoggedFill]:
    """Like the journal's, but a name that it does not know is an error."""
    journal.accounts(account)
    return journal.fills(account, _symbol(journal, symbol) if symbol else None, start, end)


def why(journal: Journal, symbol: str, time: str | None = None, only: str | None = None) -> dict[str, Any]:
    """Each account's last decision on or before `time`, as far as it concerned one symbol."""
    symbol, found = _symbol(journal, symbol), {}
    for log in journal.accounts(only):
        if decision := log.last_decision_on(symbol, time):
            found[log.name] = _reasons(journal, log, decision, symbol)
    if not found:
        raise InputError(f"No decision on {symbol} was made" + (f" on or before {time}." if time else " yet."))
    return {"symbol": symbol, "accounts": found}


def _account(log: AccountLog, saved: Checkpoint) -> dict[str, Any]:
    settings, state, (close,) = saved.settings.values, saved.state, log.latest_equity(1)
    cash = settings["rules"]["cash"]
    return {
        "strategy": settings["strategy"],
        "broker": settings["broker"],
        "state": _activity(log, saved),
        "opened": log.opened(),
        "time": saved.time,
        "cash": close.cash_cents / 100,
        "equity": close.equity_cents / 100,
        "profit": (close.equity_cents - round(cash * 100)) / 100,
        "total_return": close.equity_cents / 100 / cash - 1,
        "positions": [
            {"symbol": symbol, "shares": shares, "price": price, "value": round(shares * price, 2)}
            for symbol, shares, price in zip(state.symbols, state.positions["shares"], state.prices, strict=True)
            if shares
        ],
        "orders": [_order(order) for order in log.pending_orders(saved)],
    }


def _activity(log: AccountLog, saved: Checkpoint) -> str:
    if command := log.last_command():
        if command.word != "resume":
            return {"pause": "paused", "flatten": "flattened"}[command.word]
        if saved.decision is None or saved.decision.command_id != command.id:  # about to lift any halt
            return "trading"
    return "halted" if saved.state.book["halted"] else "trading"


def _reasons(journal: Journal, log: AccountLog, decision: Decision, symbol: str) -> dict[str, Any]:
    target = log.targets(decision.id)[symbol]
    orders = [_order(order) for order in log.orders(decision.id) if order.symbol == symbol]
    too_small = target.no_order if target.no_order == words(Reason.TOO_SMALL) else None
    return {
        "time": decision.time,
        "decided_at": decision.at,
        "bar": journal.bar(symbol, decision.time),
        "price": target.price,
        "figures": target.figures,
        "held": target.held,
        "target": target.target,
        "wanted": target.wanted,
        "blocked": target.frozen or target.rule or too_small,
        "no_order": target.no_order,
        "order": orders[0] if orders else None,
    }


def _order(order: Order) -> dict[str, Any]:
    return {name: value for name, value in order._asdict().items() if name not in ("price", "sent")}


def _symbol(journal: Journal, symbol: str) -> str:
    known = journal.symbols()
    if symbol not in known and symbol.upper() not in known:
        raise unknown("symbol", symbol, known)
    return symbol if symbol in known else symbol.upper()

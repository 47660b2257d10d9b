"""What the log says, as plain values, for `status`, `trades` and `why`; and the commands that users leave in it."""

import json
from datetime import datetime
from typing import Any

from bot.paper.clock import instant
from bot.paper.daemon.health import Health
from bot.paper.store.journal import Journal, Row
from sinnbot_runtime.errors import InputError, unknown

FILL_COLUMNS = ("time", "account", "symbol", "shares", "price", "fee", "reason", "order_id")
_FILTERS = {
    "account": "account = :account",
    "symbol": "symbol = :symbol",
    "start": "time >= :start",
    "end": "time < :end || 'z'",  # which sorts after any time of that day
}
_ORDERS = "SELECT id, symbol, shares, reason, due, status, filled, fill_price, detail FROM order_status"


def accounts(journal: Journal, only: str | None = None) -> list[str]:
    """In the order in which they opened."""
    names = [row.account for row in journal.rows("SELECT account FROM settings GROUP BY account ORDER BY min(id)")]
    if only is not None and only not in names:
        raise unknown("account", only, names)
    return names if only is None else [only]


def status(journal: Journal, now: datetime, only: str | None = None) -> dict[str, Any]:
    with journal.reading():
        health = Health.read(journal).judged(journal, now)
        each = {name: _account(journal, name) for name in accounts(journal, only)}
    return {
        "healthy": health.is_good,
        "running": health.running,
        "last_run": health.last_run,
        "next_run": health.next_run,
        "problems": health.problems,
        "accounts": each,
    }


def equity(journal: Journal, account: str) -> dict[str, float]:
    rows = journal.rows("SELECT time, equity_cents FROM equity WHERE account = :account ORDER BY time", account=account)
    return {time: cents / 100 for time, cents in rows}


def fills(
    journal: Journal,
    account: str | None = None,
    symbol: str | None = None,
    start: str | None = None,
    end: str | None = None,
) -> list[dict[str, Any]]:
    """`start` and `end` are dates or times in ISO form, and are included."""
    accounts(journal, account)
    values = {"account": account, "symbol": symbol and _symbol(journal, symbol), "start": start, "end": end}
    where = " AND ".join(["true", *(_FILTERS[name] for name, value in values.items() if value)])
    rows = journal.rows(f"SELECT {', '.join(FILL_COLUMNS)} FROM fills WHERE {where} ORDER BY time, id", **values)
    return [row._asdict() for row in rows]


def why(journal: Journal, symbol: str, time: str | None = None, only: str | None = None) -> dict[str, Any]:
    """Each account's last decision on or before `time`, as far as it concerned one symbol."""
    symbol, found = _symbol(journal, symbol), {}
    for name in accounts(journal, only):
        decision = journal.row(
            """SELECT * FROM decisions JOIN targets ON decision_id = id
            WHERE account = :account AND symbol = :symbol AND time < :time || 'z'
            ORDER BY time DESC, id DESC LIMIT 1""",
            account=name,
            symbol=symbol,
            time=time or "",
        )
        if decision:
            found[name] = _reasons(journal, decision)
    if not found:
        raise InputError(f"No decision on {symbol} was made" + (f" on or before {time}." if time else " yet."))
    return {"symbol": symbol, "accounts": found}


def last_command(journal: Journal, account: str) -> tuple[int | None, str | None]:
    """The id and the word of the command in force."""
    row = journal.row("SELECT id, command FROM commands WHERE account = :account ORDER BY id DESC", account=account)
    return (row.id, row.command) if row else (None, None)


def leave_command(journal: Journal, command: str, now: datetime, only: str | None = None) -> list[str]:
    """For the next tick to obey. Returns the accounts that it is for."""
    if (journal.recall("id") or "").startswith("replay"):
        raise InputError(f"{journal.path} holds a replay, which takes no commands.")
    if not (names := accounts(journal, only)):
        raise InputError("No account has opened yet. Run: sinnbot paper once")
    journal.add("commands", [{"account": name, "command": command, "at": instant(now)} for name in names])
    return names


def _account(journal: Journal, name: str) -> dict[str, Any]:
    state = journal.row(
        """SELECT s.*, t.settings, e.cash_cents, e.equity_cents, d.command_id AS obeyed
        FROM states s JOIN equity e USING (account, time) JOIN settings t ON t.id = s.settings_id
        LEFT JOIN decisions d ON d.id = s.decision_id WHERE s.account = :account""",
        account=name,
    )
    books, settings = json.loads(state.books), json.loads(state.settings)
    command_id, command = last_command(journal, name)
    resuming = command == "resume" and command_id != state.obeyed
    halted = "halted" if books["book"]["halted"] and not resuming else "trading"
    orders = journal.rows(f"{_ORDERS} WHERE decision_id = :id", id=state.decision_id) if state.pending else []
    return {
        "strategy": settings["strategy"],
        "broker": settings["broker"],
        "state": {"pause": "paused", "flatten": "flattened"}.get(command or "", halted),
        "opened": journal.value("SELECT min(time) FROM equity WHERE account = :account", account=name),
        "time": state.time,
        "cash": state.cash_cents / 100,
        "equity": state.equity_cents / 100,
        "profit": (state.equity_cents - round(settings["rules"]["cash"] * 100)) / 100,
        "total_return": state.equity_cents / 100 / settings["rules"]["cash"] - 1,
        "positions": [
            {"symbol": symbol, "shares": shares, "price": price, "value": round(shares * price, 2)}
            for symbol, shares, price in zip(books["symbols"], books["shares"], books["prices"], strict=True)
            if shares
        ],
        "orders": [order._asdict() for order in orders],
    }


def _reasons(journal: Journal, decision: Row) -> dict[str, Any]:
    where = {"symbol": decision.symbol, "time": decision.time}
    bar = journal.row("SELECT * FROM bars WHERE time = :time AND symbol = :symbol", **where)
    order = journal.row(
        f"{_ORDERS} WHERE decision_id = :id AND symbol = :symbol", id=decision.id, symbol=decision.symbol
    )
    blocked = decision.frozen or decision.rule
    if not (order or blocked or decision.held) and decision.wanted:
        blocked = "too small"
    return {
        "time": decision.time,
        "decided_at": decision.at,
        "bar": bar and {name: value for name, value in bar._asdict().items() if name not in ("time", "symbol", "at")},
        "price": decision.price,
        "figures": json.loads(decision.figures or "{}"),
        "held": decision.held,
        "target": decision.target,
        "wanted": decision.wanted,
        "blocked": blocked,
        "order": order and order._asdict(),
    }


def _symbol(journal: Journal, symbol: str) -> str:
    known = journal.run("SELECT symbol FROM symbols").scalars().all()
    if symbol not in known and symbol.upper() not in known:
        raise unknown("symbol", symbol, known)
    return symbol if symbol in known else symbol.upper()

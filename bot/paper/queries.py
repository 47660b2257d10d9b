"""What the log says, as plain values, for `status`, `trades` and `why`."""

import bisect
import collections
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from bot.engine.exits import exits_of
from bot.engine.kernel.codes import Reason, words
from bot.engine.rules import Rules
from bot.engine.wording import describe_request
from bot.paper.audit.checks import explained_corrections
from bot.paper.commands import Stance, known_symbol, stance_of, stopped_since
from bot.paper.health import current_health, is_healthy
from bot.paper.settings import version_of
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal, relabelled
from bot.paper.store.rows import Asked, Checkpoint, Decision, LoggedFill, Order
from sinnbot_runtime.errors import InputError

SIGNAL = words(Reason.SIGNAL)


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
    journal: Journal,
    account: str | None,
    symbol: str | None,
    start: str | None,
    end: str | None,
    as_booked: bool = False,
) -> list[LoggedFill]:
    """Like the journal's, but a name that it does not know is an error, and a step's order has its signals."""
    logs = journal.accounts(account)
    found = journal.fills(account, known_symbol(journal, symbol) if symbol else None, start, end, as_booked)
    stepping, asked = {fill.account for fill in found if fill.reason == SIGNAL}, collections.defaultdict(list)
    for log in (log for log in logs if log.name in stepping):
        for each in log.requests():
            asked[log.name, each.symbol].append(each)
    return [_with_signals(fill, asked[fill.account, fill.symbol]) if fill.reason == SIGNAL else fill for fill in found]


def why(journal: Journal, symbol: str, time: str | None = None, only: str | None = None) -> dict[str, Any]:
    """Each account's last decision on or before `time`, as far as it concerned one symbol."""
    symbol, found = known_symbol(journal, symbol), {}
    for log in journal.accounts(only):
        if decision := log.last_decision_on(symbol, time):
            found[log.name] = _reasons(journal, log, decision, symbol)
    if not found:
        when = f"on or before {relabelled(time, journal.labels())}." if time else "yet."
        if time and "T" in time and journal.hours():
            when += " A time of day is UTC unless it has an offset, as in 2024-11-29T09:30-05:00."
        raise InputError(f"No decision on {symbol} was made {when}")
    return {"symbol": symbol, "accounts": found}


def _with_signals(fill: LoggedFill, asked: Sequence[Asked]) -> LoggedFill:
    before = bisect.bisect_left(asked, fill.time, key=lambda each: each.time)
    figures = asked[before - 1].figures if before else {}
    seen = ", ".join(f"{name} {value:.5g}" for name, value in figures.items())
    return fill._replace(reason=f"{SIGNAL}: {seen}") if seen else fill


def _account(log: AccountLog, saved: Checkpoint) -> dict[str, Any]:
    settings, state, commands = saved.settings.values, saved.state, log.commands()
    stance, stopped = stance_of(commands, saved), stopped_since(commands)
    cash, equity, deposited = round(settings["rules"]["cash"] * 100), saved.equity_cents, state.book["deposited"]
    exits = exits_of(state, Rules.of(settings["rules"]))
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
        "total_return": _growth(cash, log.flows(), equity) - 1,
        "positions": [
            {"symbol": symbol, "shares": shares, "price": price, "value": round(shares * price, 2)}
            | {"stop_price": exits[symbol].stop_price, "take_profit_price": exits[symbol].take_profit_price}
            for symbol, shares, price in zip(state.symbols, state.positions["shares"], state.prices, strict=True)
            if shares
        ],
        "orders": [_order(order) for order in log.pending_orders(saved)],
    }


def _growth(cash: int, flows: Sequence[tuple[int, int]], equity: int) -> float:
    """Time-weighted: the product of what the account made between one flow and the next."""
    begins = [cash, *(after for _, after in flows)]
    ends = [*(after - paid for paid, after in flows), equity]
    return math.prod(end / begin for begin, end in zip(begins, ends, strict=True) if begin > 0)


def _activity(stance: Stance) -> str:
    if stance.paused:
        return "paused"
    if stance.flattened:
        return "flattened"
    return "halted" if stance.halted else "trading"


def _reasons(journal: Journal, log: AccountLog, decision: Decision, symbol: str) -> dict[str, Any]:
    target = log.targets(decision.id)[symbol]
    orders = [_order(order) for order in log.orders(decision.id) if order.symbol == symbol]
    too_small = target.no_order if target.no_order == words(Reason.TOO_SMALL) else None
    archive = Archive(journal)
    seen, right = archive.bar(symbol, decision.time, decision.edition), archive.bar(symbol, decision.time)
    closes = log.equity_from(decision.time, 2)
    filled_on, equity = (closes[-1].time, closes[0].equity_cents) if closes else (decision.time, 0)
    corrections = [
        f"{each}, because {detail}"
        for each, since, detail in explained_corrections(log, archive)
        if since <= filled_on and decision.time <= each.reached and each.was_cents != each.now_cents
    ]
    if len(closes) > 1:
        corrections += _corrected_outcome(journal, log, symbol, filled_on)
    return {
        "time": decision.time,
        "due": decision.due,
        "decided_at": decision.at,
        "version": version_of(log.settings_with(decision.settings_id).values),
        "bar": seen,
        "corrected_bar": None if right == seen else right,
        "fills": [fill._asdict() for fill in journal.fills(log.name, symbol, decision.time, decision.time)],
        "corrections": [relabelled(text, journal.labels()) for text in corrections],
        "weight": target.held * target.price * 100 / equity if equity else None,
        "price": target.price,
        "figures": target.figures,
        "held": target.held,
        "target": target.target,
        "wanted": target.wanted,
        "request": None if target.request is None else describe_request(target.request),
        "blocked": target.frozen or target.rule or too_small,
        "no_order": target.no_order,
        "order": orders[0] if orders else None,
    }


def _corrected_outcome(journal: Journal, log: AccountLog, symbol: str, time: str) -> list[str]:
    """In words, if a bar's fills are no longer those that were booked."""
    booked, right = (journal.fills(log.name, symbol, time, time, as_booked) for as_booked in (True, False))
    if [fill[:5] for fill in booked] == [fill[:5] for fill in right]:
        return []
    said = [
        f"{'bought' if each.shares > 0 else 'sold'} {abs(each.shares):,.10g} at {each.price:,.6g}" for each in right
    ]
    return [f"on the right prices it {' and '.join(said) or 'did not trade'} on {time}"]


def _order(order: Order) -> dict[str, Any]:
    return {name: value for name, value in order._asdict().items() if name not in ("price", "price_cap")}

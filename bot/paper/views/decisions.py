"""This module explains one decision about one symbol as plain values, for `paper why` and the dashboard."""

from bot.engine.kernel.codes import Reason, words
from bot.engine.words.orders import describe_request
from bot.paper.commands import known_symbol
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal, relabelled
from bot.paper.store.rows import Decision, JsonObject, Target
from bot.paper.views.status import order_values
from sinnbot_runtime.errors import InputError


def why(journal: Journal, symbol: str, time: str | None = None, only: str | None = None) -> JsonObject:
    """Return the JSON of `paper why`: each account's last decision about a symbol, on or before `time` if given.

    `only` names a single account. Raise InputError if there is no such decision.
    """
    symbol = known_symbol(journal, symbol)
    by_account = {}
    for log in journal.accounts(only):
        if decision := log.last_decision_on(symbol, time):
            by_account[log.name] = _explanation(journal, log, decision, symbol)
    if not by_account:
        when = f"on or before {relabelled(time, journal.labels())}." if time else "yet."
        if time and "T" in time and journal.hours():
            when += " A time of day is UTC unless it has an offset, as in 2024-11-29T09:30-05:00."
        raise InputError(f"No decision on {symbol} was made {when}")
    return {"symbol": symbol, "accounts": by_account}


def _explanation(journal: Journal, log: AccountLog, decision: Decision, symbol: str) -> JsonObject:
    """Return what one decision saw, wanted and ordered in a symbol, and how later corrections changed that."""
    target = log.targets(decision.id)[symbol]
    orders = [order_values(order) for order in log.orders(decision.id) if order.symbol == symbol]
    too_small = target.no_order if target.no_order == words(Reason.TOO_SMALL) else None
    seen = journal.bar(symbol, decision.time, decision.edition)
    right = journal.bar(symbol, decision.time)
    closes = log.equity(decision.time, 2)
    filled_on, equity = (closes[-1].time, closes[0].equity_cents) if closes else (decision.time, 0)
    corrections = [
        f"{each}, because {detail}"
        for each, since, detail in log.explained_corrections()
        if since <= filled_on and decision.time <= each.reached
    ]
    if len(closes) > 1:
        corrections += _corrected_outcome(journal, log, symbol, filled_on)
    return {
        "time": decision.time,
        "due": decision.due,
        "decided_at": decision.at,
        "version": log.settings_with(decision.settings_id).version,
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
        "blocked": str(target.frozen) if target.frozen else target.rule or too_small,
        "moves_stops": _moves_stops(target),
        "no_order": target.no_order,
        "order": orders[0] if orders else None,
    }


def _moves_stops(target: Target) -> bool:
    """Return whether a step function asked only to move the stops of a position that the account held."""
    if not (target.held and target.request):
        return False
    from strategies.stepping.orders import RequestAction  # This imports the compiler, which is slow.

    return target.request["action"] == RequestAction.MOVE_STOPS


def _corrected_outcome(journal: Journal, log: AccountLog, symbol: str, time: str) -> list[str]:
    """Return a list with a sentence on a bar's corrected fills in a symbol, if they differ from those booked."""
    booked, corrected = (journal.fills(log.name, symbol, time, time, as_booked) for as_booked in (True, False))
    if [(fill.shares, fill.price) for fill in booked] == [(fill.shares, fill.price) for fill in corrected]:
        return []
    trades = [
        f"{'bought' if each.shares > 0 else 'sold'} {abs(each.shares):,.10g} at {each.price:,.6g}" for each in corrected
    ]
    return [f"on the right prices it {' and '.join(trades) or 'did not trade'} on {time}"]

"""These functions put a paper account's decisions and commands in words, for the terminal and the dashboard."""

from bot.engine.words.orders import describe_levels
from bot.paper.store.rows import JsonObject, Label
from bot.report.formatting import PRICE, has_trust, number, trust_sentence

Lines = list[tuple[str, str]]  # a label and a text for each line

# The trade log's reasons for making no order, and how each is explained to the user.
NO_ORDER_REASONS = {
    "no signal": "the step asked for none",
    "at target": "the holding is at its target",
    "within the band": "the holding is within the strategy's band around the target",
    "target unchanged": "the target has not changed since it was last traded to",
    "last buy was cut": "the last buy was cut for want of cash, and is not topped up until the target changes",
}


def command_recorded(word: str, symbol: str | None, amount: float | None, names: list[str], is_running: bool) -> str:
    """Return the message that confirms a user's command, and says when it will take effect.

    Only a deposit has an `amount`, which is negative for a withdrawal. `names` are the accounts that the command is
    for, and `is_running` tells whether the daemon is running.
    """
    what = f"{word} {symbol}" if symbol else word
    if amount:
        what = f"a {'withdrawal' if amount < 0 else 'deposit'} of {abs(amount):,.2f}"
    when = "The daemon acts on it now." if is_running else "The next `paper once` or `paper run` acts on it."
    return f"Recorded {what} for {', '.join(names)}. {when}"


def _describe_bar(bar: JsonObject | None) -> str:
    """Return a bar's fields as "open 10.00, high 10.50, ...", without empty fields or a split ratio of 1.

    A missing bar gives the empty string.
    """
    shown = {name: value for name, value in (bar or {}).items() if value and (name, value) != ("split", 1)}
    return ", ".join(f"{name} {number(value, ',.0f' if name == 'volume' else PRICE)}" for name, value in shown.items())


def decision_lines(decision: JsonObject, label: Label) -> Lines:
    """Explain one account's decision about one symbol, as a list of (label, text) lines.

    `decision` is one account's part of what `paper why --json` prints. `label` formats a bar's time for the reader.
    """
    due = label(decision["due"]) if decision["due"] else "the next bar"
    outcome = _order_lines(decision["order"], due) if decision["order"] else [("Order", _why_no_order(decision, due))]
    return [*_bar_lines(decision), *_position_lines(decision), *outcome]


def _bar_lines(decision: JsonObject) -> Lines:
    """Return (label, text) lines about the bar behind a decision: its prices, fills and later corrections."""
    lines = [
        ("Prices", _describe_bar(decision["bar"]) or f"no bar; the last close was {number(decision['price'], PRICE)}")
    ]
    if decision["corrected_bar"]:
        lines.append(("Corrected to", _describe_bar(decision["corrected_bar"])))
    for fill in decision["fills"]:  # These happened during the bar, and so before the decision.
        trade = f"{abs(fill['shares']):,.10g} at {number(fill['price'], PRICE)} ({fill['reason']})"
        lines.append(("Bought" if fill["shares"] > 0 else "Sold", trade))
    return lines + [("Correction", text) for text in decision["corrections"]]


def _position_lines(decision: JsonObject) -> Lines:
    """Return (label, text) lines on a decision: the strategy's figures, the holding, and what was asked for.

    Further lines say if the account's rules changed the target or blocked the trade.
    """
    lines = [(name.capitalize(), f"{value:,.6g}") for name, value in decision["figures"].items()]
    if has_trust(decision["figures"]):
        lines.append(("Network", trust_sentence(decision["figures"], "this account")))
    weight = f", {decision['weight']:.2%} of equity" if decision["weight"] else ""
    lines.append(("Held", f"{decision['held']:,.10g} shares{weight}"))
    if decision["request"]:
        lines.append(("Asked for", decision["request"]))
    else:
        lines.append(("Target", f"{decision['target']:.2%} of equity"))
    if decision["wanted"] != decision["target"]:
        lines.append(("After rules", f"{decision['wanted']:.2%}"))
    if decision["blocked"]:
        lines.append(("Blocked", decision["blocked"]))
    return lines


def _why_no_order(decision: JsonObject, due: str) -> str:
    """Return the text of the "Order" line for a decision that made no order: "none", with the reason.

    A blocked trade gets no reason here, because it has a line of its own. `due` names the next bar.
    """
    if decision["blocked"]:
        return "none"
    if decision["moves_stops"]:
        return f"none: the new levels hold from {due}"
    reason = NO_ORDER_REASONS.get(decision["no_order"], decision["no_order"])
    return f"none: {reason}" if reason else "none"


def _order_lines(order: JsonObject, due: str) -> Lines:
    """Return two (label, text) lines: the order that a decision made for the bar `due`, and what became of it."""
    detail = f" ({order['detail']})" if order["detail"] else ""
    side = "buy" if order["shares"] > 0 else "sell"
    filled = f", {abs(order['filled']):,.10g} at {number(order['fill_price'], PRICE)}" if order["filled"] else ""
    sent = "" if order["sent"] in (0, order["shares"]) else f"sent as {abs(order['sent']):,.10g}, "
    when = {"market": "at the open of", "at close": "at the close of"}.get(order["type"], "on")
    terms = [f"{side} {abs(order['shares']):,.10g} {when} {due}", *describe_levels(order)]
    return [
        ("Order", f"{', '.join(terms)} ({order['reason']})"),
        ("Outcome", f"{sent}{order['status']}{filled}{detail}"),
    ]

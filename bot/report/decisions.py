"""A paper account's decisions and commands in words, for the terminal and the dashboard."""

from collections.abc import Callable, Sequence
from typing import Any

from bot.engine.words.orders import describe_levels
from bot.report.formatting import PRICE, number

Lines = list[tuple[str, str]]

NO_ORDER = {
    "no signal": "the step asked for none",
    "at target": "the holding is at its target",
    "within the band": "the holding is within the strategy's band around the target",
    "target unchanged": "the target has not changed since it was last traded to",
    "last buy was cut": "the last buy was cut for want of cash, and is not topped up until the target changes",
}


def describe_deposit(amount: float) -> str:
    return f"a {'withdrawal' if amount < 0 else 'deposit'} of {abs(amount):,.2f}"


def command_recorded(what: str, names: Sequence[str], is_running: bool) -> str:
    when = "The daemon acts on it now." if is_running else "The next `paper once` or `paper run` acts on it."
    return f"Recorded {what} for {', '.join(names)}. {when}"


def _prices(bar: dict[str, float | None] | None) -> str:
    seen = {name: value for name, value in (bar or {}).items() if value and (name, value) != ("split", 1)}
    return ", ".join(f"{name} {number(value, ',.0f' if name == 'volume' else PRICE)}" for name, value in seen.items())


def decision_lines(each: dict[str, Any], label: Callable[[str], str]) -> Lines:
    """Return a label and a text for each fact of a decision, as `paper why` gives it. `label` writes a bar's time."""
    due = label(each["due"]) if each["due"] else "the next bar"
    outcome = _order_lines(each["order"], due) if each["order"] else [("Order", _why_no_order(each, due))]
    return [*_bar_lines(each), *_position_lines(each), *outcome]


def _bar_lines(each: dict[str, Any]) -> Lines:
    lines = [("Prices", _prices(each["bar"]) or f"no bar; the last close was {number(each['price'], PRICE)}")]
    if each["corrected_bar"]:
        lines.append(("Corrected to", _prices(each["corrected_bar"])))
    for fill in each["fills"]:  # during that bar, so before the decision
        trade = f"{abs(fill['shares']):,.10g} at {number(fill['price'], PRICE)} ({fill['reason']})"
        lines.append(("Bought" if fill["shares"] > 0 else "Sold", trade))
    return lines + [("Correction", text) for text in each["corrections"]]


def _position_lines(each: dict[str, Any]) -> Lines:
    lines = [(name.capitalize(), f"{value:,.6g}") for name, value in each["figures"].items()]
    weight = f", {each['weight']:.2%} of equity" if each["weight"] else ""
    lines.append(("Held", f"{each['held']:,.10g} shares{weight}"))
    lines.append(("Asked for", each["request"]) if each["request"] else ("Target", f"{each['target']:.2%} of equity"))
    if each["wanted"] != each["target"]:
        lines.append(("After rules", f"{each['wanted']:.2%}"))
    if each["blocked"]:
        lines.append(("Blocked", each["blocked"]))
    return lines


def _why_no_order(each: dict[str, Any], due: str) -> str:
    if each["blocked"]:
        return "none"
    if each["held"] and (each["request"] or "").startswith("move stops"):
        return f"none: the new levels hold from {due}"
    reason = NO_ORDER.get(each["no_order"], each["no_order"])
    return f"none: {reason}" if reason else "none"


def _order_lines(order: dict[str, Any], due: str) -> Lines:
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

"""Orders, times and standings as a person would say them."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from bot.engine.words.orders import describe_levels
from bot.paper.secrets import redact
from bot.paper.store.journal import Label
from bot.paper.store.rows import CARRIED, LAPSED, WITHDRAWN, Order
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standing
from bot.report.formatting import number
from bot.research.significance.verdict import CANNOT_TELL

PENDING = "not worked out yet"
UNFILLED = {
    CARRIED: "the price did not reach it that day, and it rested on",
    WITHDRAWN: "it was taken back, as after a command or a newer decision",
    LAPSED: "its bar went by before it could be sent",
}


def moment(instant: str) -> str:
    """One of the log's instants, to the minute."""
    return f"{instant[:10]} {instant[11:16]} UTC"


def with_moments(text: str) -> str:
    """With each instant in it written as `moment` does."""
    return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", lambda found: moment(found[0]), text)


def order_sentence(order: Mapping[str, Any], price: float, label: Label) -> str:
    """Such as "Buy 21 MSFT, worth about 8,000, at Tuesday's open". `price` is the symbol's last close."""
    shares = (order["sent"] or order["shares"]) - order["filled"]
    value = abs(shares) * (order["limit_price"] or order["stop_price"] or price)
    rounded = float(f"{value:.2g}") if value >= 100 else value
    what = f"{'Buy' if shares > 0 else 'Sell'} {abs(shares):,.10g} {order['symbol']}, worth about {rounded:,.0f}"
    day = "the next"
    if order["due"] and "T" in order["due"]:  # intraday
        day = f"the {label(order['due'])} bar's"
    elif order["due"]:
        day = f"{date.fromisoformat(order['due']):%A}'s"
    when = {"market": f"at {day} open", "at close": f"at {day} close"}.get(order["type"], f"from {day} open")
    return ", ".join([what, *describe_levels(order), when])


def obstacle(order: Order) -> str:
    """Why an order did not fill in full."""
    if order.detail:
        return redact(order.detail)
    return UNFILLED.get(order.status, "no reason was given")


def days_change(account: AccountView) -> str:
    if account.days_change is None:
        return "-"
    amount, change = account.days_change
    return f"{number(amount, '+,.2f')} ({number(change, '+.2%')})"


def total_return(account: AccountView) -> str:
    return number(account.growth.iloc[-1] - 1, "+,.2%")


def lead(standing: Standing | None) -> str:
    if standing is None:
        return PENDING
    points = round(standing.lead * 100, 2)
    if not points:
        return f"level with {standing.yardstick.name}"
    return f"{abs(points):,.2f} points {'ahead of' if points > 0 else 'behind'} {standing.yardstick.name}"


def luck(standing: Standing | None) -> str:
    if standing is None:
        return PENDING
    verdict = standing.verdict
    if verdict.verdict != CANNOT_TELL:
        return f"{verdict.verdict} for its risk, by more than luck"
    return "no test is possible yet" if verdict.difference is None else "the gap could be luck"

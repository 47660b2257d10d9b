"""These functions put orders, times and an account's performance into the words that the dashboard shows."""

import re
from datetime import date

from bot.engine.words.orders import describe_levels
from bot.paper.secrets import redact
from bot.paper.store.rows import CARRIED, LAPSED, WITHDRAWN, JsonMapping, Label, Order
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standing
from bot.report.formatting import number
from bot.research.significance.verdict import CANNOT_TELL
from bot.research.wording import rate_name

PENDING = "not worked out yet"
# Why an order did not fill, by its status.
UNFILLED = {
    CARRIED: "the price did not reach it that day, and the order stayed open",
    WITHDRAWN: "it was taken back, as after a command or a newer decision",
    LAPSED: "its bar went by before it could be sent",
}


def shorten_timestamps(text: str) -> str:
    """Return `text` with each ISO timestamp in it shortened to the form "2024-01-02 21:05 UTC"."""
    return re.sub(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d):\d\dZ", r"\1 \2 UTC", text)


def order_sentence(order: JsonMapping, price: float, label: Label) -> str:
    """Describe what is left of an open order, as in "Buy 21 MSFT, worth about 8,000, at Tuesday's open".

    `price` is the symbol's last close, which values an order with no limit or stop price. `label` formats a bar's time.
    """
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


def unfilled_reason(order: Order) -> str:
    """Return why an order did not fill in full: its recorded detail without secrets, or what its status means."""
    return redact(order.detail) or UNFILLED.get(order.status, "no reason was given")


def days_change(account: AccountView) -> str:
    """Return the account's change over its last day, in money and in percent, or a dash if there is none yet."""
    if account.days_change is None:
        return "-"
    amount, change = account.days_change
    return f"{number(amount, '+,.2f')} ({number(change, '+.2%')})"


def total_return(account: AccountView) -> str:
    """Return the account's return since it opened, without deposits, as a signed percentage."""
    return number(account.growth.iloc[-1] - 1, "+,.2%")


def lead(standing: Standing | None) -> str:
    """Say by how many percentage points an account's total return is ahead of its yardstick's, or behind.

    `standing` is None while the comparison is still being worked out.
    """
    if standing is None:
        return PENDING
    points = round(standing.lead * 100, 2)
    if not points:
        return f"level with {standing.yardstick.name}"
    return f"{abs(points):,.2f} points {'ahead of' if points > 0 else 'behind'} {standing.yardstick.name}"


def verdict(standing: Standing) -> str:
    """Return the verdict on an account against its yardstick, with the rate that any Sharpe ratios in it are over."""
    if standing.verdict.difference is None:
        return standing.verdict.sentence
    return f"{standing.verdict.sentence} The ratios are over the risk-free rate ({rate_name(standing.risk_free)})."


def luck(standing: Standing | None) -> str:
    """Say whether the gap between an account and its yardstick is more than luck.

    `standing` is None while the comparison is still being worked out.
    """
    if standing is None:
        return PENDING
    verdict = standing.verdict
    if verdict.verdict != CANNOT_TELL:
        return f"{verdict.verdict} for its risk, by more than luck"
    return "no test is possible yet" if verdict.difference is None else "the gap could be luck"

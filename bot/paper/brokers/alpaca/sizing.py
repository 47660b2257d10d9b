"""This module checks a strategy's order against what Alpaca takes today, and works out the shares to send."""

import math

from bot.paper.brokers.alpaca.account import AlpacaAccount
from bot.paper.brokers.alpaca.blotter import Blotter
from bot.paper.brokers.alpaca.restrictions import competes_with_stops, objection
from bot.paper.store.rows import CARRIED, CLOSE, MERGED, OPEN, Order


def sized(order: Order, status: str, blotter: Blotter, account: AlpacaAccount) -> Order:
    """Return the order with this `status` and the shares to send, or else with a final status and the reason.

    A priced exit from a holding that has stops ends as `merged`, because it becomes a part of the protective order.
    """
    if why := _refusal(order, blotter, account):
        return order._replace(status="rejected", detail=why)
    if competes_with_stops(order, blotter.exits.get(order.symbol)) and not blotter.setup.minutes:
        return order._replace(status=MERGED)
    shares = order.shares
    if order.symbol in blotter.splits and not (shares := _shares_after_split(order, blotter, account)):
        return expired(order)._replace(detail="the split left no shares to trade")
    if needs_whole_shares(order, account) and not (shares := float(math.trunc(shares))):
        return expired(order)._replace(detail="Alpaca takes it only in whole shares")
    return order._replace(status=status, sent=shares)


def needs_whole_shares(order: Order, account: AlpacaAccount) -> bool:
    """Return whether an order must be in whole shares, by the account's rules, as a short sale or for its stock."""
    if order.intent == OPEN and (account.setup.rules.whole_shares or order.shares < 0):
        return True
    return not account.asset(order.symbol).get("fractionable")


def expired(order: Order) -> Order:
    """End an order that had no chance to fill today. If it is good for more bars, the next decision renews it."""
    if order.good_for > 1:
        return order._replace(status=CARRIED)
    return order._replace(status="cut" if order.filled else "unfilled")


def _refusal(order: Order, blotter: Blotter, account: AlpacaAccount) -> str | None:
    """Return why Alpaca would not take an order today, or None if it would."""
    symbol = order.symbol
    asset = account.asset(symbol)
    if not asset.get("tradable"):
        return f"Alpaca does not trade {symbol}. Take it out of `sources`, or its share of cash stays idle."
    is_short_sale = order.intent == OPEN and order.shares < 0
    if is_short_sale and (not asset.get("shortable") or asset.get("borrow_status") == "hard_to_borrow"):
        return f"Alpaca does not lend {symbol} for short sales today."
    return objection(blotter.setup, order, blotter.booked_shares[symbol], blotter.exits.get(symbol))


def _shares_after_split(order: Order, blotter: Blotter, account: AlpacaAccount) -> float:
    """Convert an order's shares to those after a split.

    The books round the holding and not the order, so this takes the difference of the holdings before and after it.
    """
    ratio = blotter.splits[order.symbol]
    held = blotter.booked_shares[order.symbol]
    if order.intent == OPEN and held * order.shares < 0:  # Another order closes the opposite position first.
        held = 0.0
    before = round(held * ratio, 6)
    after = round((held + order.shares) * ratio, 6)
    shares = float(math.trunc(after) - math.trunc(before) if blotter.setup.rules.whole_shares else after - before)
    shares = round(shares, 6)
    if order.intent == CLOSE:  # A paper account may not have applied the split.
        return account.holdings([order.symbol])[order.symbol].closable(shares)
    return shares

"""This module knows the settings and the orders that Alpaca cannot carry out, whatever the stock and the day."""

from bot.engine.exits import Exits
from bot.paper.brokers.alpaca.blotter import has_levels
from bot.paper.brokers.alpaca.schedule import AT_CLOSE, is_priced
from bot.paper.brokers.interface import BrokerSetup
from bot.paper.store.rows import CLOSE, Order

STOP_RULES = {"stop_loss", "trailing_stop", "take_profit"}
HONOURED_RULES = STOP_RULES.union(
    {"cash", "deposit", "deposit_every", "deposits", "whole_shares", "shares", "short", "risk_free", "cooldown"},
    {"halt_drawdown", "max_position", "max_exposure", "max_positions", "gross_limit"},
)


def refused_rules(setup: BrokerSetup) -> set[str]:
    """Return the trading rules that the user has set and Alpaca cannot honour, in words for an error message."""
    changed = setup.rules.changed().keys()
    refused = changed - HONOURED_RULES
    if setup.rules.gross_limit > 1:  # Nothing is ever bought on margin.
        refused.add("gross_limit above 1")
    if setup.minutes:
        refused |= {f"{name} on intraday bars" for name in STOP_RULES & changed}
    return refused


def objection(setup: BrokerSetup, order: Order, held: float, exits: Exits | None) -> str | None:
    """Return why Alpaca can never take this order beside `held` shares with these stops, or None if it can."""
    if setup.minutes:
        if order.type == AT_CLOSE:
            return "Alpaca cannot honour at_close on intraday bars."
        if order.stop_loss_price or order.take_profit_price:
            return "Alpaca cannot honour stop_loss_price or take_profit_price on intraday bars."
    elif competes_with_stops(order, exits) and (order.shares != -held or (order.limit_price and order.stop_price)):
        return (
            "Alpaca cannot keep a priced exit beside the holding's stops, unless it is for all of the holding "
            "and has a limit_price or a stop_price but not both."
        )
    return None


def competes_with_stops(order: Order, exits: Exits | None) -> bool:
    """Return whether an order would rest on the same shares as the holding's stops, which Alpaca does not allow."""
    return order.intent == CLOSE and is_priced(order) and has_levels(exits)

"""What Alpaca cannot do, whatever the stock and the day."""

from bot.engine.exits import Exits
from bot.paper.brokers.alpaca.hours import AT_CLOSE, is_priced
from bot.paper.brokers.alpaca.protection import has_levels
from bot.paper.brokers.interface import BrokerSetup
from bot.paper.store.rows import CLOSE, Order

STOPS = {"stop_loss", "trailing_stop", "take_profit"}
HONOURED = (
    {"cash", "deposit", "deposit_every", "deposits", "whole_shares", "shares", "short", "risk_free"}
    | {*STOPS, "cooldown", "halt_drawdown"}
    | {"max_position", "max_exposure", "max_positions", "gross_limit"}
)


def refused_rules(setup: BrokerSetup) -> set[str]:
    changed = setup.rules.changed().keys()
    refused = changed - HONOURED
    if setup.rules.gross_limit > 1:  # nothing is ever bought on margin
        refused.add("gross_limit above 1")
    if setup.minutes:
        refused |= {f"{name} on intraday bars" for name in STOPS & changed}
    return refused


def objection(setup: BrokerSetup, order: Order, held: float, exits: Exits | None) -> str | None:
    if setup.minutes:
        if order.type == AT_CLOSE:
            return "Alpaca cannot honour at_close on intraday bars."
        if order.stop_loss_price or order.take_profit_price:
            return "Alpaca cannot honour stop_loss_price or take_profit_price on intraday bars."
    elif needs_the_stops_shares(order, exits) and (order.shares != -held or (order.limit_price and order.stop_price)):
        return (
            "Alpaca cannot keep a priced exit beside the holding's stops, unless it is for all of the holding "
            "and has a limit_price or a stop_price but not both."
        )
    return None


def needs_the_stops_shares(order: Order, exits: Exits | None) -> bool:
    """Alpaca lets only one order at a time rest on the same shares."""
    return order.intent == CLOSE and is_priced(order) and has_levels(exits)

"""This module puts an order, or a step function's request for one, into words."""

from collections.abc import Mapping
from typing import Any

from bot.engine.kernel.codes import OrderType

_ACTIONS = ("", "buy", "sell", "flatten", "move stops")  # at the index of each `RequestAction`
_LEVELS = {
    "stop_price": "stop",
    "limit_price": "limit",
    "stop_loss_price": "stop-loss",
    "take_profit_price": "take-profit",
}


def describe_order(order: Mapping[str, Any]) -> str:
    """Return the unfilled part of an `OrderRecord`, given its fields, in words such as "buy 10, limit 98.5"."""
    shares = order["shares"] - order["filled"]
    at_close = ["at the close"] if order["type"] == OrderType.AT_CLOSE else []
    return ", ".join([f"{'buy' if shares > 0 else 'sell'} {abs(shares):,.10g}", *at_close, *describe_levels(order)])


def describe_request(request: Mapping[str, float]) -> str:
    """Return a step function's request in words, such as "buy 20% of equity, limit 98.5, good for 3 bars".

    `request` holds only those fields of the `Request` that are not 0.
    """
    if not request:
        return "nothing"
    size = f" {100 * request['weight']:.4g}% of equity" if "weight" in request else ""
    size += f" {request['shares']:,.10g} shares" if "shares" in request else ""
    parts = [_ACTIONS[int(request["action"])] + size, *describe_levels(request)]
    parts += ["at the close"] if "at_close" in request else []
    parts += [f"good for {request['good_for']:g} bars"] if request["good_for"] > 1 else []
    return ", ".join(parts)


def describe_levels(order: Mapping[str, Any]) -> list[str]:
    """Return a phrase such as "stop-loss 90" for each price that an order or a request sets."""
    return [f"{word} {order[name]:,.6g}" for name, word in _LEVELS.items() if order.get(name)]

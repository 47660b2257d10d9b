"""An order in words."""

from collections.abc import Mapping
from typing import Any

from bot.engine.kernel.codes import OrderType

_LEVELS = {
    "stop_price": "stop",
    "limit_price": "limit",
    "stop_loss_price": "stop-loss",
    "take_profit_price": "take-profit",
}


def describe_order(order: Mapping[str, Any]) -> str:
    """From the fields of an `Order`, such as "buy 10, limit 98.5, stop-loss 90"."""
    shares = order["shares"] - order["filled"]
    parts = [f"{'buy' if shares > 0 else 'sell'} {abs(shares):,.10g}"]
    if order["type"] == OrderType.AT_CLOSE:
        parts.append("at the close")
    return ", ".join([*parts, *(f"{word} {order[name]:,.6g}" for name, word in _LEVELS.items() if order[name])])

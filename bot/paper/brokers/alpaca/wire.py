"""An order as Alpaca is to be told it, and Alpaca's records as an order of ours."""

import math
from collections.abc import Sequence
from typing import Any

from bot.paper.brokers.alpaca.hours import MARKET
from bot.paper.brokers.interface import BrokerError
from bot.paper.store.rows import FINAL, PROTECT, RECORDED, SENDING, Order
from data.readers.alpaca.client import their_name

OCO = "oco"  # a limit order and a stop, of which one cancels the other
OUT_OF_REACH = 5.0  # times or parts of the price, for the half of such a pair that nobody asked for


def prices_of(order: Order) -> tuple[float | None, float | None]:
    """Its limit and its stop."""
    if order.intent != PROTECT:
        return order.limit_price or order.price_cap, order.stop_price
    return order.limit_price or order.take_profit_price, order.stop_price or order.stop_loss_price


def request_for(order: Order) -> dict[str, Any]:
    buys = order.sent > 0
    request: dict[str, Any] = {
        "client_order_id": order.id,
        "symbol": their_name(order.symbol),
        "side": "buy" if buys else "sell",
        "qty": _text(abs(order.sent)),
        "type": "market",
        "time_in_force": "day",
    }
    if order.intent == PROTECT and order.type == MARKET:
        return request
    limit, stop = prices_of(order)
    if order.type == OCO:
        reach = 1 / OUT_OF_REACH if buys else OUT_OF_REACH
        return request | {
            "type": "limit",
            "order_class": OCO,
            "take_profit": {"limit_price": _text(on_a_tick(limit or order.price * reach, up=not buys))},
            "stop_loss": {"stop_price": _text(on_a_tick(stop or order.price / reach, up=buys))},
        }
    # Rounded so that a limit pays no more than was asked, and a stop is reached no sooner.
    if limit:
        request |= {"type": "limit", "limit_price": _text(on_a_tick(limit, up=not buys))}
    if stop:
        request |= {"type": "stop_limit" if limit else "stop", "stop_price": _text(on_a_tick(stop, up=buys))}
    return request


def on_a_tick(price: float, up: bool) -> float:
    ticks = 100 if price >= 1 else 10_000
    return (math.ceil(price * ticks - 1e-6) if up else math.floor(price * ticks + 1e-6)) / ticks


def is_working(order: Order) -> bool:
    """Whether Alpaca is known to have it, and it has not ended."""
    return order.is_open and order.status not in (RECORDED, SENDING)


def as_reported(order: Order, records: Sequence[Any]) -> Order:
    """From its record and those that replaced it. The figures are running totals, so reading twice does no harm."""
    if not records:
        return order._replace(status="canceled", detail="Alpaca no longer knows it") if is_working(order) else order
    try:
        fills = [
            (float(leg["filled_qty"]), float(leg["filled_avg_price"] or 0)) for each in records for leg in legs_of(each)
        ]
        is_sound = all(0 <= count < math.inf and (not count or 0 < price < math.inf) for count, price in fills)
        if records[0]["client_order_id"] != order.id or not is_sound:
            raise ValueError
        statuses = [str(leg["status"]) for leg in legs_of(records[-1])]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BrokerError(f"Alpaca's report on the order in {order.symbol} makes no sense.") from None
    status = min(statuses, key=lambda each: (each in FINAL, each != "filled"))  # open while either leg is
    filled = sum(count for count, _ in fills)
    price = sum(count / filled * price for count, price in fills if count)
    return order._replace(status=status, filled=math.copysign(round(filled, 6), order.shares) + 0.0, fill_price=price)


def legs_of(record: Any) -> list[Any]:
    return [record, *(record.get("legs") or ())]


def _text(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")

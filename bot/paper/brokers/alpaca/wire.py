"""This module turns our orders into Alpaca's JSON requests, and reads Alpaca's JSON records back into our orders."""

import math
from collections.abc import Sequence
from typing import Any

from bot.paper.brokers.alpaca.schedule import MARKET
from bot.paper.brokers.interface import BrokerError
from bot.paper.store.rows import FINAL, PROTECT, RECORDED, SENDING, Order
from data.readers.alpaca.client import their_name

OCO = "oco"  # "One cancels the other": a limit order and a stop order for the same shares, which we call a pair.
OUT_OF_REACH = 5.0  # The half of a pair that nobody asked for is put at the price times this, or divided by it.
DEFERRED = (
    "deferred"  # Alpaca refused the order overnight because the price had passed its stop. It waits for the open.
)
UNSENT = (RECORDED, SENDING, DEFERRED)  # An order with one of these statuses is not known to have reached Alpaca.


def limit_of(order: Order) -> float | None:
    """Return the limit price to send. A protective order's may be its take-profit, and a market buy's is its cap."""
    return order.limit_price or (order.take_profit_price if order.intent == PROTECT else order.price_cap)


def stop_of(order: Order) -> float | None:
    """Return the stop price to send. A protective order's may be its holding's stop-loss."""
    return order.stop_price or (order.stop_loss_price if order.intent == PROTECT else None)


def is_passed(order: Order, price: float) -> bool:
    """Return whether `price` is beyond an order's stop or within a tick of it, where Alpaca would refuse the stop."""
    stop = stop_of(order)
    tick = 0.01 if price >= 1 else 0.0001
    return bool(stop and price and math.copysign(1, order.shares) * (stop - price) < tick - 1e-9)


def request_for(order: Order) -> dict[str, Any]:
    """Return the body of the request that places an order.

    Prices are rounded so that a limit trades at no worse a price than was asked, and a stop is reached no sooner.
    """
    buys = order.sent > 0
    request: dict[str, Any] = {
        "client_order_id": order.id,
        "symbol": their_name(order.symbol),
        "side": "buy" if buys else "sell",
        "qty": _decimal(abs(order.sent)),
        "type": "market",
        "time_in_force": "day",
    }
    if order.intent == PROTECT and order.type == MARKET:
        return request
    limit = limit_of(order)
    stop = stop_of(order)
    if order.type == OCO:
        reach = 1 / OUT_OF_REACH if buys else OUT_OF_REACH
        limit = limit or order.price * reach
        stop = stop or order.price / reach
    limit_terms = {"limit_price": _decimal(round_to_tick(limit, up=not buys))} if limit else {}
    stop_terms = {"stop_price": _decimal(round_to_tick(stop, up=buys))} if stop else {}
    if order.type == OCO:
        return request | {"type": "limit", "order_class": OCO, "take_profit": limit_terms, "stop_loss": stop_terms}
    if limit:
        request["type"] = "stop_limit" if stop else "limit"
    elif stop:
        request["type"] = "stop"
    return request | limit_terms | stop_terms


def round_to_tick(price: float, up: bool) -> float:
    """Round a price up or down to one that Alpaca accepts: whole cents, or hundredths of a cent under one dollar."""
    ticks = 100 if price >= 1 else 10_000
    return (math.ceil(price * ticks - 1e-6) if up else math.floor(price * ticks + 1e-6)) / ticks


def is_working(order: Order) -> bool:
    """Return whether an order is known to have reached Alpaca, and has not ended."""
    return order.is_open and order.status not in UNSENT


def as_reported(order: Order, records: Sequence[Any]) -> Order:
    """Return the order with the status and the fills that Alpaca reports.

    `records` holds Alpaca's record of the order and then those of any orders that replaced it, or nothing if Alpaca
    does not know the order. Their figures are running totals, so it does no harm to read them twice.
    """
    if not records:
        return order._replace(status="canceled", detail="Alpaca no longer knows it") if is_working(order) else order
    fills = [
        (float(leg["filled_qty"]), float(leg["filled_avg_price"] or 0)) for each in records for leg in legs_of(each)
    ]
    is_sound = all(0 <= count < math.inf and (not count or 0 < price < math.inf) for count, price in fills)
    if records[0]["client_order_id"] != order.id or not is_sound:
        raise BrokerError("Alpaca's report on the order makes no sense.")
    statuses = [str(leg["status"]) for leg in legs_of(records[-1])]
    # A pair is open while either leg is. After that, it counts as filled if either leg filled.
    status = min(statuses, key=lambda each: (each in FINAL, each != "filled"))
    filled = sum(count for count, _ in fills)
    price = sum(count / filled * price for count, price in fills if count)
    return order._replace(status=status, filled=math.copysign(round(filled, 6), order.shares) + 0.0, fill_price=price)


def legs_of(record: Any) -> list[Any]:
    """Return Alpaca's record of an order, followed by the record of its other half if it is a pair."""
    return [record, *(record.get("legs") or ())]


def _decimal(number: float) -> str:
    """Write a number with up to six decimals, and with no exponent or trailing zeros."""
    return f"{number:.6f}".rstrip("0").rstrip(".")

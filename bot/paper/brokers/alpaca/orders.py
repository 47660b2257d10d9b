"""Placing, finding and cancelling an order, each of which can be done again after an unclear answer."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from bot.paper.brokers.alpaca.account import AlpacaAccount
from bot.paper.brokers.alpaca.wire import OCO, as_reported, is_working, legs_of, request_for
from bot.paper.clock import Clock
from bot.paper.store.rows import FINAL, RECORDED, SENDING, STUCK, WITHDRAWN, Order
from data.readers.alpaca.client import AlpacaClient, Refusal

CANCEL_SECONDS = 5  # after which an order that will not end is given up on
MOST_SUCCESSORS = 10
FEW = 3  # orders, which are looked up one by one


class AlpacaOrders:
    def __init__(self, api: AlpacaClient, account: AlpacaAccount, clock: Clock) -> None:
        self._api, self._account, self._clock = api, account, clock

    def place(self, order: Order) -> Order:
        try:
            return as_reported(order, [self._api.call("POST", "orders", json=request_for(order))])
        except Refusal as refusal:
            # An earlier attempt that did arrive is refused as a repeat, or for the shares that it has reserved.
            if records := self._find(order):
                return as_reported(order, records)
            if "unique" in str(refusal):
                raise
            return order._replace(status="rejected", detail=str(refusal))

    def look_up(self, orders: Sequence[Order]) -> list[Order]:
        """One list serves for all that still rest, so that many stops do not use up the calls of each minute."""
        listed = {each["client_order_id"]: each for each in self._account.open_orders()} if len(orders) > FEW else {}
        return [as_reported(each, [listed[each.id]] if each.id in listed else self._find(each)) for each in orders]

    def end(self, orders: Sequence[Order]) -> list[Order]:
        """Cancel them. One that has reached Alpaca and does not end in a few seconds is stuck."""
        latest = [self._cancel(order) for order in orders]
        for _ in range(CANCEL_SECONDS):
            if any(map(is_working, latest)):
                self._clock.sleep(1)
                latest = [as_reported(order, self._find(order)) if is_working(order) else order for order in latest]
        return [
            order._replace(status=STUCK, detail=f"Alpaca still has it as {order.status}")
            if is_working(order)
            else order
            for order in latest
        ]

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """End open orders because they are no longer wanted."""
        return [
            order._replace(status=WITHDRAWN) if order.status in (RECORDED, SENDING, "canceled") else order
            for order in self.end(orders)
        ]

    def _cancel(self, order: Order) -> Order:
        records = self._find(order)
        if not is_working(order := as_reported(order, records)):
            return order
        working = next(leg for leg in legs_of(records[-1]) if leg["status"] not in FINAL)
        try:
            self._api.call("DELETE", f"orders/{working['id']}")  # which takes the other leg with it
        except Refusal as refusal:  # it ended in the meantime, or is being cancelled already
            if refusal.status != 422:
                raise
        return as_reported(order, self._find(order))

    def _find(self, order: Order) -> list[Any]:
        """Alpaca's record of the order, and of each that replaced it. There is none if it never got there."""
        if order.status == RECORDED:
            return []
        try:
            records = [self._api.call("GET", "orders:by_client_order_id", params={"client_order_id": order.id})]
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            if order.status != SENDING:
                self._account.checked()  # a reset is the likely reason
            return []
        if isinstance(records[0], dict) and records[0].get("order_class") == OCO:
            records = [self._with_legs(records[0]["id"])]
        while isinstance(records[-1], dict) and records[-1].get("replaced_by") and len(records) <= MOST_SUCCESSORS:
            records.append(self._with_legs(records[-1]["replaced_by"]))
        return records

    def _with_legs(self, their_id: str) -> Any:
        return self._api.call("GET", f"orders/{quote(their_id, safe='')}", params={"nested": "true"})

"""This module places, finds and cancels orders at Alpaca. Each of these is safe to repeat after an unclear answer."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from bot.paper.brokers.alpaca.account import AlpacaAccount
from bot.paper.brokers.alpaca.wire import OCO, UNSENT, as_reported, is_working, legs_of, request_for
from bot.paper.store.rows import FINAL, RECORDED, SENDING, STUCK, WITHDRAWN, Order
from data.readers.alpaca.client import Refusal

CANCEL_SECONDS = 5  # An order that is still open this long after it was cancelled is stuck.
MOST_SUCCESSORS = 10  # An order is followed through at most this many replacements.
MOST_SINGLE_LOOKUPS = 3  # For more orders than this, one list takes fewer calls.


class OrderGateway(AlpacaAccount):
    """An Alpaca account with the calls that concern our own orders. Each returns the orders as they then stand."""

    def place(self, order: Order) -> Order:
        """Send an order. If an earlier attempt did arrive, report on that one. Any other refusal rejects the order."""
        try:
            return as_reported(order, [self.api.call("POST", "orders", json=request_for(order))])
        except Refusal as refusal:
            # After an attempt that arrived, Alpaca refuses the repeated id, or says that the shares are reserved.
            if records := self._records(order):
                return as_reported(order, records)
            if "unique" in str(refusal):
                raise
            return order._replace(status="rejected", detail=str(refusal))

    def look_up(self, orders: Sequence[Order]) -> list[Order]:
        """Fetch the status of orders. One list covers all that are open, so that many stops take few calls."""
        listed = self.open_orders() if len(orders) > MOST_SINGLE_LOOKUPS else {}
        return [as_reported(each, [listed[each.id]] if each.id in listed else self._records(each)) for each in orders]

    def cancel(self, orders: Sequence[Order]) -> list[Order]:
        """Cancel orders and wait for them to end. One that Alpaca keeps open for a few seconds is marked as stuck."""
        orders = [self._request_cancel(order) for order in orders]
        for _ in range(CANCEL_SECONDS):
            if any(map(is_working, orders)):
                self.setup.clock.sleep(1)
                orders = [as_reported(each, self._records(each)) if is_working(each) else each for each in orders]
        return [
            each._replace(status=STUCK, detail=f"Alpaca still has it as {each.status}") if is_working(each) else each
            for each in orders
        ]

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """Cancel open orders that are no longer wanted, and mark them as withdrawn so that nobody is alerted."""
        return [
            order._replace(status=WITHDRAWN) if order.status in (*UNSENT, "canceled") else order
            for order in self.cancel(orders)
        ]

    def _request_cancel(self, order: Order) -> Order:
        """Ask Alpaca to cancel an order if it is still working there. Alpaca may take a moment to do so."""
        records = self._records(order)
        order = as_reported(order, records)
        if not is_working(order):
            return order
        working = next(leg for leg in legs_of(records[-1]) if leg["status"] not in FINAL)
        try:
            self.api.call("DELETE", f"orders/{working['id']}")  # This cancels the other leg of a pair too.
        except Refusal as refusal:
            if refusal.status != 422:  # 422 means that the order has just ended, or is being cancelled already.
                raise
        return as_reported(order, self._records(order))

    def _records(self, order: Order) -> list[Any]:
        """Fetch Alpaca's record of an order, and of each order that replaced it. There is none if it never arrived."""
        if order.status == RECORDED:
            return []
        try:
            record = self.api.call("GET", "orders:by_client_order_id", params={"client_order_id": order.id})
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            if order.status != SENDING:
                self.verify()  # Alpaca once had this order, so the account has probably been reset.
            return []
        if isinstance(record, dict) and record.get("order_class") == OCO:
            record = self._record_with_legs(record["id"])
        records = [record]
        while isinstance(record, dict) and record.get("replaced_by") and len(records) <= MOST_SUCCESSORS:
            record = self._record_with_legs(record["replaced_by"])
            records.append(record)
        return records

    def _record_with_legs(self, alpaca_id: str) -> Any:
        """Fetch an order's record by Alpaca's own id, which is the only lookup that includes both legs of a pair."""
        return self.api.call("GET", f"orders/{quote(alpaca_id, safe='')}", params={"nested": "true"})

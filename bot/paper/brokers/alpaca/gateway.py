"""This module places, finds and cancels orders at Alpaca. Each of these is safe to repeat after an unclear answer."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from bot.paper.brokers.alpaca.account import AlpacaAccount
from bot.paper.brokers.alpaca.funding import cost_per_share
from bot.paper.brokers.alpaca.schedule import MARKET
from bot.paper.brokers.alpaca.wire import (
    DEFERRED,
    OCO,
    UNSENT,
    as_reported,
    is_passed,
    is_working,
    legs_of,
    request_for,
)
from bot.paper.clock import instant
from bot.paper.store.rows import FINAL, OPEN, RECORDED, STUCK, WITHDRAWN, Order
from data.readers.alpaca.client import Refusal

CANCEL_SECONDS = 5  # An order that is still open this long after it was cancelled is stuck.
PATIENCE = timedelta(minutes=10)  # So is an order that should end, and about which Alpaca has given errors for so long.
MOST_SUCCESSORS = 10  # An order is followed through at most this many replacements.
MOST_SINGLE_LOOKUPS = 3  # For more orders than this, a list takes fewer calls.


class OrderGateway(AlpacaAccount):
    """An Alpaca account with the calls that concern our own orders.

    An error about one order goes into `failures` and is not raised, so that it cannot hold up the other orders.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._working: dict[str, Any] = {}  # Alpaca's last record of each working order, which saves calls, by our id

    def place(self, order: Order, has_opened: bool) -> Order:
        """Send an order, and return it as it then stands. After an unclear answer, look whether it has arrived."""
        with self.isolating(order.symbol):
            return self._post(order, has_opened)
        return self.look_up([order]).get(order.id, order)

    def look_up(self, orders: Collection[Order]) -> dict[str, Order]:
        """Fetch the state of these orders, and return them by id. An order whose lookup fails is left out."""
        listed: dict[str, Any] = {}
        for status in "open", "closed":
            if sum(each.status != RECORDED and each.id not in listed for each in orders) > MOST_SINGLE_LOOKUPS:
                listed |= self.listed_orders(status)
        latest = {}
        for order in orders:
            with self.isolating(order.symbol):
                latest[order.id] = self._fetch(order, listed.get(order.id))
        return latest

    def cancel(self, orders: Sequence[Order]) -> dict[str, Order]:
        """Cancel orders, wait a few seconds for them to end, and return by id those that have ended or are stuck.

        An order that Alpaca keeps open is marked as stuck. One about which Alpaca gives errors is left out, for the
        next tick to try again, until it has held up the books for too long and is marked as stuck too.
        """
        clock = self.setup.clock
        pending = {order.id: order for order in orders}
        settled: dict[str, Order] = {}
        for seconds in range(CANCEL_SECONDS + 1):
            if seconds and pending:
                clock.sleep(1)
            for order in pending.values():
                with self.isolating(order.symbol):
                    self._request_cancel(order)
            pending |= (latest := self.look_up(pending.values()))
            settled |= {each.id: pending.pop(each.id) for each in latest.values() if not is_working(each)}
        for order in pending.values():
            if error := self.failures.get(order.symbol):
                since = self.journal.remember(f"failing {order.id}", instant(clock.now()))
                if clock.now() < datetime.fromisoformat(since) + PATIENCE:
                    continue
            settled[order.id] = order._replace(status=STUCK, detail=error or f"Alpaca still has it as {order.status}")
        return settled

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """Cancel open orders that are no longer wanted, and return those that changed.

        They are marked as withdrawn and not as cancelled, so that nobody is alerted.
        """
        return [
            order._replace(status=WITHDRAWN) if order.status in (*UNSENT, "canceled") else order
            for order in self.cancel(orders).values()
        ]

    def _post(self, order: Order, has_opened: bool) -> Order:
        """Send an order, and make sense of a refusal.

        Alpaca refuses a stop that the price has passed, where a backtest would trade at once. So such an order is sent
        again without its stop. Overnight it is deferred instead, because the price may come back by the open.
        """
        try:
            return as_reported(order, [self.api.call("POST", "orders", json=request_for(order))])
        except Refusal as refusal:
            # After an attempt that arrived, Alpaca refuses the repeated id, or says that the shares are reserved.
            if (found := self._fetch(order)).status not in UNSENT:
                return found
            if "unique" in str(refusal):
                raise
            blames_stop = is_passed(order, order.price) or re.search("stop.price must", str(refusal))
            if refusal.status != 422 or order.type == MARKET or not blames_stop:
                return order._replace(status="rejected", detail=str(refusal))
        if not has_opened:
            return order._replace(status=DEFERRED)
        cap = cost_per_share(order) if order.intent == OPEN and order.shares > 0 else None
        detail = order.detail or "The price had passed its stop, so it was sent without one."
        triggered = self._post(order._replace(type=MARKET, stop_price=None, price_cap=cap, detail=detail), has_opened)
        return triggered._replace(type=order.type, stop_price=order.stop_price)

    def _request_cancel(self, order: Order) -> None:
        """Ask Alpaca to cancel an order if it is still working there. Alpaca may take a moment to do so."""
        if order.id not in self._working:
            self._fetch(order)
        if (record := self._working.get(order.id)) and order.status != "pending_cancel":
            leg = next(leg for leg in legs_of(record) if leg["status"] not in FINAL)
            try:
                self.api.call("DELETE", f"orders/{leg['id']}")  # This cancels the other leg of a pair too.
            except Refusal as refusal:
                if refusal.status not in (404, 422):  # These mean that the order is no longer there to be cancelled.
                    raise

    def _fetch(self, order: Order, record: Any = None) -> Order:
        """Return an order as Alpaca now reports it, through any orders that have replaced it.

        `record` is the order's entry in a list that was just fetched, if there is one.
        """
        records = [record] if record else self._first_record(order)
        while records and records[-1].get("replaced_by") and len(records) <= MOST_SUCCESSORS:
            records.append(self._record_with_legs(records[-1]["replaced_by"]))
        order = as_reported(order, records)
        self._working.pop(order.id, None)
        if is_working(order):
            self._working[order.id] = records[-1]
        return order

    def _first_record(self, order: Order) -> list[Any]:
        """Fetch Alpaca's record of an order as it was sent, in a list that is empty if Alpaca does not know it."""
        if order.status == RECORDED:
            return []
        try:
            record = self._working.get(order.id, {})
            if record.get("client_order_id") != order.id or order.type != OCO:  # A known pair needs only one call.
                record = self.read("orders:by_client_order_id", client_order_id=order.id)
            return [self._record_with_legs(record["id"]) if record.get("order_class") == OCO else record]
        except Refusal as refusal:
            if refusal.status != 404:
                raise
        if is_working(order):
            self.verify()  # Alpaca once had this order, so the account has probably been reset.
        return []

    def _record_with_legs(self, alpaca_id: str) -> Any:
        """Fetch an order's record by Alpaca's own id, which is the only lookup that includes both legs of a pair."""
        return self.read(f"orders/{quote(alpaca_id, safe='')}", nested="true")

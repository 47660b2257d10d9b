"""This module makes one pass over an account's orders, and sends to Alpaca those that should be there now."""

from dataclasses import dataclass

from bot.paper.brokers.alpaca.blotter import Blotter
from bot.paper.brokers.alpaca.funding import fund
from bot.paper.brokers.alpaca.gateway import OrderGateway
from bot.paper.brokers.alpaca.protection import Protector
from bot.paper.brokers.alpaca.schedule import AT_CLOSE, MARKET
from bot.paper.brokers.alpaca.sizing import expired, sized
from bot.paper.brokers.alpaca.wire import is_working
from bot.paper.brokers.interface import Changes
from bot.paper.store.rows import CLOSE, OPEN, PROTECT, RECORDED, SENDING, WITHDRAWN, Order


@dataclass
class Dispatcher:
    """Sends the orders that close positions, then those that open them, and then the holdings' protective orders."""

    blotter: Blotter
    gateway: OrderGateway

    def run(self) -> Changes:
        """Make the pass, and yield its changes, which the caller must enter in the blotter and the trade log.

        An order is yielded as `sending` before it is sent, so that a crash cannot lose it.
        """
        blotter = self.blotter
        yield from self._recall_orders_in_old_shares()
        # A protective order reserves the shares and bars orders on the other side, so it has to make way.
        if about_to_go := sorted({order.symbol for order in blotter.ready(CLOSE) + blotter.ready(OPEN)}):
            self.gateway.verify()
        yield self.gateway.withdraw([each for symbol in about_to_go for each in blotter.open_in(symbol, PROTECT)])
        # As in a backtest, a stop that has filled cancels the strategy's order in that symbol.
        yield self.gateway.withdraw([each for name in blotter.stopped for each in blotter.open_in(name, CLOSE, OPEN)])
        yield self._sized(CLOSE, SENDING)
        yield from self._place(CLOSE)
        yield from self._fund_openings()
        yield from self._place(OPEN)
        yield from Protector(blotter, self.gateway).renew()
        yield from self._place(PROTECT)

    def _recall_orders_in_old_shares(self) -> Changes:
        """Cancel the strategy's orders that went out before their stock's split was known.

        The trade log notes that this was done, because the orders that go out afterwards are in the new shares.
        """
        journal = self.gateway.journal
        detail = "It was sent before the split was known, in the old shares."
        for symbol in self.blotter.splits:
            key = f"recalled {symbol} on {self.blotter.session}"
            if not journal.recall(key):
                early = [each for each in self.blotter.open_in(symbol, CLOSE, OPEN) if each.status != RECORDED]
                yield [
                    order._replace(status="canceled", detail=detail) if order.status == WITHDRAWN else order
                    for order in self.gateway.withdraw(early)
                ]
                journal.remember(key, "for a split")

    def _sized(self, intent: str, status: str) -> list[Order]:
        """Size the orders with this intent that are ready and have not been sized yet, and give them this status."""
        new = [order for order in self.blotter.ready(intent) if order.status == RECORDED]
        return [sized(order, status, self.blotter, self.gateway) for order in new]

    def _fund_openings(self) -> Changes:
        """Mark the orders that open positions as `sending`, once the cash covers them all or no more will come in."""
        blotter = self.blotter
        orders = self._sized(OPEN, RECORDED)
        yield [order for order in orders if not order.is_open]
        if waiting := [order for order in orders if order.is_open]:
            funded = fund(waiting, blotter, self.gateway)
            may_wait = blotter.setup.clock.now() < min(blotter.schedule.window(order).last_call for order in waiting)
            is_cut = any(order.detail for order in funded)
            if not (is_cut and may_wait and any(map(_will_bring_cash, blotter.orders()))):
                yield [order if order.sent else expired(order) for order in funded]

    def _place(self, intent: str) -> Changes:
        """Send the orders with this intent that are logged as `sending`."""
        for order in self.blotter.ready(intent):
            if order.status == SENDING and self.blotter.is_ready(order):  # The calls before it may have taken minutes.
                yield [self.gateway.place(order)]


def _will_bring_cash(order: Order) -> bool:
    """Return whether an order is a sale without a price that is at Alpaca, or is a market sale that has yet to go."""
    is_on_its_way = order.type == MARKET or (order.type == AT_CLOSE and is_working(order))
    return order.intent == CLOSE and order.is_open and is_on_its_way

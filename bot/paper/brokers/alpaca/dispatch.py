"""This module makes one pass over an account's orders, and sends to Alpaca those that should be there now."""

from bot.paper.brokers.alpaca.blotter import CALLS_BESIDE_A_STOP, Blotter
from bot.paper.brokers.alpaca.funding import fund
from bot.paper.brokers.alpaca.gateway import OrderGateway
from bot.paper.brokers.alpaca.protection import Protector
from bot.paper.brokers.alpaca.schedule import AT_CLOSE, MARKET
from bot.paper.brokers.alpaca.sizing import expired, sized
from bot.paper.brokers.alpaca.wire import is_working
from bot.paper.brokers.interface import Changes
from bot.paper.store.rows import CLOSE, OPEN, PROTECT, RECORDED, SENDING, STUCK, WITHDRAWN, Order

# If this many stops in a row were withdrawn and could not be put back, Alpaca seems to take no orders at all. The pass
# then withdraws no more of them.
MOST_STOPS_LOST = 3


class Dispatcher:
    """Sees to the holdings' stops, and sends the orders that close positions and then those that open them."""

    def __init__(self, blotter: Blotter, gateway: OrderGateway) -> None:
        self.blotter = blotter
        self.gateway = gateway
        self._protector = Protector(blotter, gateway)
        self._tried_before = {order.id for order in blotter.orders() if order.status != RECORDED}
        self._stops_lost = 0

    def run(self) -> Changes:
        """Make the pass, and yield its changes, which the caller must enter in the blotter and the trade log.

        An order is yielded as `sending` before it is sent, so that a crash cannot lose it.
        """
        blotter = self.blotter
        yield from self._recall_orders_in_old_shares()
        # As in a backtest, a stop that has filled cancels the strategy's order in that symbol.
        yield self.gateway.withdraw([each for name in blotter.stopped for each in blotter.open_in(name, CLOSE, OPEN)])
        # Protection comes first, except where an order that is about to go would only have to withdraw the stop again.
        trading = sorted({order.symbol for order in blotter.ready(CLOSE) + blotter.ready(OPEN)})
        yield from self._protector.renew([symbol for symbol in blotter.held if symbol not in trading])
        if trading:
            self.gateway.verify()
            for order in blotter.ready(CLOSE):
                yield self._sized([order], SENDING)
                yield from self._send(order.symbol, CLOSE)
            with self.gateway.isolating("The orders that open positions"):
                yield from self._fund_openings()
            for order in blotter.ready(OPEN):
                yield from self._send(order.symbol, OPEN)
            yield from self._protector.renew(trading)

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
                if not any(each.status != RECORDED for each in self.blotter.open_in(symbol, CLOSE, OPEN)):
                    journal.remember(key, "for a split")

    def _sized(self, orders: list[Order], status: str) -> list[Order]:
        """Size those of the orders that are new, and give them this status. One that meets an error is left out."""
        results = []
        for order in orders:
            if order.status == RECORDED:
                with self.gateway.isolating(order.symbol):
                    results.append(sized(order, status, self.blotter, self.gateway))
        return results

    def _fund_openings(self) -> Changes:
        """Mark the orders that open positions as `sending`, once the cash covers them all or no more will come in."""
        blotter = self.blotter
        orders = self._sized(blotter.ready(OPEN), RECORDED)
        yield [order for order in orders if not order.is_open]
        if not (waiting := [order for order in orders if order.is_open]):
            return
        if blotter.has_opened():  # The sales that this pass has sent have probably brought in their cash by now.
            sales = [each for each in blotter.orders() if _will_bring_cash(each) and each.id not in self._tried_before]
            yield [order for order in self.gateway.look_up(sales).values() if order not in sales]
        funded = fund(waiting, blotter, self.gateway)
        last_call = min(blotter.schedule.window(order).last_call for order in waiting) - blotter.head_start(waiting)
        is_cut = any(order.detail for order in funded)
        if not (is_cut and blotter.setup.clock.now() < last_call and any(map(_will_bring_cash, blotter.orders()))):
            yield [order if order.sent else expired(order) for order in funded]

    def _send(self, symbol: str, intent: str) -> Changes:
        """Send a symbol's order with this intent, if it has been sized and its time has come.

        A protective order reserves the shares and bars orders on the other side. So it is withdrawn just before the
        order is sent, and whatever the holding then needs is put back at once, even if the order failed.
        """
        blotter = self.blotter
        for order in blotter.open_in(symbol, intent):
            stops = blotter.open_in(symbol, PROTECT)
            if (
                order.status == RECORDED or symbol in self.gateway.failures
            ):  # After an error, the next tick tries again.
                continue
            if stops and not self._may_withdraw_stop(order):
                self.gateway.failures[symbol] = (
                    "Alpaca keeps failing, so the order waits and the holding keeps its stop."
                )
                continue
            self.gateway.api.wait_for_calls(CALLS_BESIDE_A_STOP if stops else 1)
            if not blotter.is_ready(order):  # The calls and waits so far may have taken minutes.
                continue
            yield self.gateway.withdraw(stops)
            if symbol in blotter.stopped:  # The stop filled before it could be withdrawn.
                yield self.gateway.withdraw([order])
            elif any(each.status == STUCK for each in blotter.orders_in(symbol, PROTECT)):
                yield [order._replace(status="rejected", detail="Alpaca would not cancel the holding's stop.")]
            elif not blotter.open_in(symbol, PROTECT):
                yield [self.gateway.place(order, blotter.has_opened())]
            if any(map(is_working, stops)):
                yield from self._protector.renew([symbol])
                is_lost = any(each.status == SENDING for each in blotter.open_in(symbol, PROTECT))
                self._stops_lost = self._stops_lost + 1 if is_lost else 0

    def _may_withdraw_stop(self, order: Order) -> bool:
        """Return whether an order may take its holding's stop away. One that keeps failing gets only a few tries."""
        if self._stops_lost >= MOST_STOPS_LOST:
            return False
        is_new = order.id not in self._tried_before
        return is_new or self._protector.has_tries_left(order.symbol, lambda stop: stop.status == WITHDRAWN)


def _will_bring_cash(order: Order) -> bool:
    """Return whether an order is a sale without a price that is at Alpaca, or is a market sale that has yet to go."""
    is_on_its_way = order.type == MARKET or (order.type == AT_CLOSE and is_working(order))
    return order.intent == CLOSE and order.is_open and is_on_its_way

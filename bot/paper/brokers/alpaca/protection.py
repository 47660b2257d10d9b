"""This module keeps one protective order at Alpaca for each holding that has stops, and interprets its fill.

A protective order has the holding's levels as its `stop_loss_price` and `take_profit_price`. The strategy's own priced
exit may be merged into it. Where that exit's price is the nearer, the order has it as `stop_price` or `limit_price`.
"""

import math
from dataclasses import dataclass

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.engine.kernel.codes import Reason, words
from bot.paper.brokers.alpaca.account import BrokerHolding
from bot.paper.brokers.alpaca.blotter import Blotter, has_levels
from bot.paper.brokers.alpaca.gateway import OrderGateway
from bot.paper.brokers.alpaca.schedule import MARKET, is_priced
from bot.paper.brokers.alpaca.wire import OCO, is_working, limit_of, stop_of
from bot.paper.brokers.interface import BrokerError, Changes
from bot.paper.store.rows import CLOSE, MERGED, OPEN, PROTECT, SENDING, STUCK, WITHDRAWN, Order
from data.readers.alpaca.client import their_name

# A protective order that Alpaca refuses or drops is made anew, but only this many times for one session.
TRIES = 5
TRIES_OVERNIGHT = 2  # Only this many are used up before the open.
_REASONS = {words(reason): reason for reason in Reason}  # The trade log stores a reason by its name in words.


@dataclass
class Protector:
    """Brings the protective orders at Alpaca into line with the holdings and their stops."""

    blotter: Blotter
    gateway: OrderGateway

    def renew(self) -> Changes:
        """Withdraw the protective orders that no longer fit their holdings, and log those that are missing."""
        wanted = self._wanted()
        if wanted and self.blotter.setup.minutes:
            raise BrokerError(f"The strategy has set stops in {min(wanted)}, but Alpaca keeps none on intraday bars.")
        standing = [order for order in self.blotter.orders() if order.intent == PROTECT and order.is_open]
        yield self.gateway.withdraw([each for each in standing if not _still_serves(each, wanted.get(each.symbol))])
        if missing := [order for order in self._wanted().values() if self._may_try(order.symbol)]:
            self.gateway.verify()
            holdings = self.gateway.holdings()
            yield [fitted for each in missing if (fitted := self._fit(each, holdings[their_name(each.symbol)]))]

    def _wanted(self) -> dict[str, Order]:
        """Return the protective order that each holding should have now, by symbol."""
        return {
            symbol: self._order_for(symbol, exits)
            for symbol, exits in self.blotter.exits.items()
            if has_levels(exits) and not any(map(self._goes_first, self.blotter.orders_in(symbol, CLOSE, OPEN)))
        }

    def _goes_first(self, order: Order) -> bool:
        """Return whether a holding's protective order has to wait for this order of the strategy's."""
        if is_working(order):
            return order.intent == CLOSE or not (is_priced(order) or self.blotter.has_opened())
        return self.blotter.is_ready(order)

    def _order_for(self, symbol: str, exits: Exits) -> Order:
        """Return the protective order for a holding with these stops. It has no id yet."""
        blotter = self.blotter
        held = blotter.held[symbol]
        order = Order(
            id="",
            symbol=symbol,
            shares=-held,
            price=blotter.prices[symbol],
            reason=words(exits.stop_reason),
            type="stop",
            limit_price=None,
            stop_price=None,
            due=str(blotter.session),
            good_for=1,
            stop_loss_price=exits.stop_price,
            take_profit_price=exits.take_profit_price,
            intent=PROTECT,
            status=SENDING,
        )
        is_adding = False
        for own in blotter.orders_in(symbol, CLOSE, OPEN):
            is_adding |= own.intent == OPEN and own.is_open and own.sent * held > 0
            if own.status == MERGED and own.due == order.due and own.shares * held < 0:
                if _is_nearer(own.stop_price, order.stop_loss_price, held):
                    order = order._replace(stop_price=own.stop_price, stop_loss_price=None)
                if _is_nearer(own.limit_price, order.take_profit_price, -held):
                    order = order._replace(limit_price=own.limit_price, take_profit_price=None)
        if symbol in blotter.stopped:  # The stop has filled, and has left something such as a fraction of a share.
            return order._replace(type=MARKET, reason=words(blotter.stopped[symbol]), limit_price=None, stop_price=None)
        if not stop_of(order):
            order = order._replace(type="limit", reason=words(Reason.TAKE_PROFIT))
        # Beside an order on the other side, Alpaca refuses a lone order as a wash trade, but it takes a pair.
        return order._replace(type=OCO) if is_adding or (stop_of(order) and limit_of(order)) else order

    def _sent_today(self, symbol: str) -> list[Order]:
        """Return the protective orders that have been made for a symbol in this session, including those that ended."""
        return [each for each in self.blotter.orders_in(symbol, PROTECT) if each.due == str(self.blotter.session)]

    def _may_try(self, symbol: str) -> bool:
        """Return whether a holding may get a new protective order: it has none, and not too many have failed."""
        earlier = self._sent_today(symbol)
        failures = sum(each.status not in (WITHDRAWN, "filled") for each in earlier)
        tries = TRIES if self.blotter.has_opened() else TRIES_OVERNIGHT
        return failures < tries and not any(each.is_open or each.status == STUCK for each in earlier)

    def _fit(self, order: Order, holding: BrokerHolding) -> Order | None:
        """Give a protective order its id, and fit it to Alpaca's shares and price. Return None if it has to wait.

        If the price has passed the stop, the order waits for the open and then becomes a market order.
        """
        shares = holding.closable(order.shares)
        is_passed = _is_passed(order, holding.price)
        if not shares or (not self.blotter.has_opened() and (is_passed or order.symbol in self.blotter.splits)):
            return None
        count = len(self._sent_today(order.symbol))
        order = order._replace(id=self.blotter.agenda.new_id(f"{PROTECT} {order.due} {count}", order.symbol))
        if is_passed:
            order = order._replace(type=MARKET)
        if order.type == OCO and not (shares := float(math.trunc(shares))):
            return order._replace(status="rejected", detail="Alpaca takes a pair of stops only for whole shares.")
        return order._replace(sent=shares)


def fill_of(order: Order) -> Fill:
    """Return a protective order's fill, marked with the stop that it was for, or with none for a merged exit.

    The price tells which leg of a pair traded, since a limit order never fills at a worse price than its limit.
    """
    limit = limit_of(order)
    stop = stop_of(order)
    fill = Fill(order.symbol, order.filled, order.fill_price)
    if limit and (not stop or (order.fill_price - limit) * order.shares <= limit * 1e-6):
        return fill if order.limit_price else fill._replace(stop=Reason.TAKE_PROFIT, level=limit)
    return fill if order.stop_price else fill._replace(stop=_REASONS[order.reason], level=stop or order.fill_price)


def _is_nearer(price: float | None, level: float | None, side: float) -> bool:
    """Return whether the market would reach `price` before `level`. A positive `side` means that both lie below it."""
    return bool(price and (not level or side * (price - level) > 0))


def _still_serves(order: Order, wanted: Order | None) -> bool:
    """Return whether an open protective order can stay, given the order that its holding should have now.

    An order that has begun to trade is left to finish, and a pair can stay where a lone order would do.
    """
    if wanted is None:
        return False
    if order.filled or order.type == MARKET:
        return True
    terms = "due", "shares", "limit_price", "stop_price", "stop_loss_price", "take_profit_price"
    return order.type in (wanted.type, OCO) and all(getattr(order, term) == getattr(wanted, term) for term in terms)


def _is_passed(order: Order, price: float) -> bool:
    """Return whether `price` is beyond an order's stop or within a tick of it, where Alpaca would refuse the stop."""
    stop = stop_of(order)
    tick = 0.01 if price >= 1 else 0.0001
    return bool(stop and price and math.copysign(1, order.shares) * (stop - price) < tick - 1e-9)

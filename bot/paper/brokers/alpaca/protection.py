"""This module keeps one protective order at Alpaca for each holding that has stops, and interprets its fill.

A protective order has the holding's levels as its `stop_loss_price` and `take_profit_price`. The strategy's own priced
exit may be merged into it. Where that exit's price is the nearer, the order has it as `stop_price` or `limit_price`.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.engine.kernel.codes import Reason, words
from bot.paper.brokers.alpaca.account import BrokerHolding
from bot.paper.brokers.alpaca.blotter import CALLS_BESIDE_A_STOP, Blotter, has_levels
from bot.paper.brokers.alpaca.gateway import OrderGateway
from bot.paper.brokers.alpaca.schedule import MARKET
from bot.paper.brokers.alpaca.wire import OCO, is_passed, is_working, limit_of, stop_of
from bot.paper.brokers.interface import Changes
from bot.paper.store.rows import CLOSE, MERGED, OPEN, PROTECT, SENDING, STUCK, WITHDRAWN, Order

# A protective order that Alpaca refuses or drops is made anew, but only this many times for one session.
TRIES = 5
TRIES_OVERNIGHT = 2  # Only this many are used up before the open.
_REASONS = {words(reason): reason for reason in Reason}  # The trade log stores a reason by its name in words.


@dataclass
class Protector:
    """Brings the protective orders at Alpaca into line with the holdings and their stops."""

    blotter: Blotter
    gateway: OrderGateway

    def renew(self, symbols: Collection[str]) -> Changes:
        """Give each of these symbols the protective order that it should have now, if any.

        An order that no longer fits its holding is withdrawn only just before its replacement is sent.
        """
        blotter = self.blotter
        unsettled = [symbol for symbol in symbols if self._needs_attention(symbol)]
        if not unsettled:
            return
        self.gateway.verify()
        holdings = self.gateway.holdings(unsettled)
        for symbol, holding in holdings.items():
            outdated = self._outdated(symbol, holding.price)
            self.gateway.api.wait_for_calls(CALLS_BESIDE_A_STOP if outdated else 1)
            yield self.gateway.withdraw(outdated)
            if (wanted := self._wanted(symbol)) and self._may_try(symbol):
                yield self._fit(wanted, holding)
            for order in filter(blotter.is_ready, blotter.open_in(symbol, PROTECT)):
                yield [self.gateway.place(order, blotter.has_opened())]

    def has_tries_left(self, symbol: str, uses_one: Callable[[Order], bool]) -> bool:
        """Return whether few enough of a symbol's protective orders in this session are such that `uses_one` holds."""
        return sum(map(uses_one, self._sent_today(symbol))) < (TRIES if self.blotter.has_opened() else TRIES_OVERNIGHT)

    def _needs_attention(self, symbol: str) -> bool:
        """Return whether a symbol's protective order is missing, unsent or outdated, or may have been passed."""
        blotter = self.blotter
        if not (standing := blotter.open_in(symbol, PROTECT)):
            return bool(self._wanted(symbol)) and self._may_try(symbol)
        # At an infinite price every buy stop looks passed, so the real price is fetched for short positions.
        return bool(self._outdated(symbol, math.inf)) or any(map(blotter.is_ready, standing))

    def _outdated(self, symbol: str, price: float) -> list[Order]:
        """Return the symbol's open protective orders that have to go, given the stock's latest price.

        Alpaca gives a buy stop a limit. After a gap over that limit, the stop of a short position would never fill.
        """
        wanted = self._wanted(symbol)
        return [
            order
            for order in self.blotter.open_in(symbol, PROTECT)
            if not _still_serves(order, wanted)
            or (order.type == "stop" and order.shares > 0 and self.blotter.has_opened() and is_passed(order, price))
        ]

    def _wanted(self, symbol: str) -> Order | None:
        """Return the protective order that a symbol should have now, or None if it needs none.

        The order is for the shares that no closing order at Alpaca has reserved already.
        """
        blotter = self.blotter
        if not has_levels(blotter.exits.get(symbol)):
            return None
        if blotter.setup.minutes:
            self.gateway.failures[symbol] = "The strategy has set stops, but Alpaca keeps none on intraday bars."
            return None
        held = blotter.held[symbol]
        free = round(held + sum(each.left for each in blotter.open_in(symbol, CLOSE) if is_working(each)), 6)
        return self._order_for(symbol, free, blotter.exits[symbol]) if free * held > 0 else None

    def _order_for(self, symbol: str, held: float, exits: Exits) -> Order:
        """Return the protective order for `held` shares with these stops. It has no id yet."""
        blotter = self.blotter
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
        if any(each.is_open or each.status == STUCK for each in self._sent_today(symbol)):
            return False
        return self.has_tries_left(symbol, lambda order: order.status not in (WITHDRAWN, "filled"))

    def _fit(self, order: Order, holding: BrokerHolding) -> list[Order]:
        """Give a protective order its id, and fit it to Alpaca's shares and price. The list is empty if it must wait.

        If the price has passed the stop, the order waits for the open and then becomes a market order.
        """
        if not (shares := holding.closable(order.shares)):
            return []
        if is_passed(order, holding.price):
            order = order._replace(type=MARKET)
        if order.type == OCO:
            shares = float(math.trunc(shares))
        if not self.blotter.has_opened() and (
            order.type == MARKET or order.symbol in self.blotter.splits or not shares
        ):
            return []
        count = len(self._sent_today(order.symbol))
        order = order._replace(
            id=self.blotter.agenda.new_id(f"{PROTECT} {order.due} {count}", order.symbol), sent=shares
        )
        if not shares:
            return [order._replace(status="rejected", detail="Alpaca takes a pair of stops only for whole shares.")]
        return [order]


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

"""The broker that the trader sees. Every order is a day order, and one that rests on is sent anew each evening."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.paper.brokers.alpaca.account import AlpacaAccount, BrokerHolding
from bot.paper.brokers.alpaca.dispatch import Dispatch
from bot.paper.brokers.alpaca.hours import Schedule, is_priced
from bot.paper.brokers.alpaca.limits import objection, refused_rules
from bot.paper.brokers.alpaca.orders import AlpacaOrders
from bot.paper.brokers.alpaca.protection import fill_of
from bot.paper.brokers.interface import Agenda, BrokerSetup
from bot.paper.store.journal import Journal
from bot.paper.store.rows import CARRIED, CLOSE, LAPSED, OPEN, PROTECT, RECORDED, SENDING, Order
from data.readers.alpaca.client import AlpacaClient, their_name
from sinnbot_runtime.errors import InputError


class Alpaca:
    is_outside: ClassVar[bool] = True
    default_rules: ClassVar[Mapping[str, Any]] = {"whole_shares": True}  # it has fractions of only some stocks

    def __init__(self, setup: BrokerSetup, journal: Journal) -> None:
        api = AlpacaClient.for_trading(setup.url, setup.clock.now, setup.clock.sleep)
        self._setup, self._journal, self._account = setup, journal, AlpacaAccount(api, setup, journal)
        self._schedule = Schedule(setup.calendar, setup.minutes)
        self._orders = AlpacaOrders(api, self._account, setup.clock)

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        if refused := refused_rules(setup):
            raise InputError(f"Alpaca cannot honour {min(refused)}. Remove it, or use the built-in broker.")
        AlpacaClient.for_trading(setup.url, setup.clock.now, setup.clock.sleep)  # it refuses another host, or no keys

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Alpaca":
        return cls(setup, journal)

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill]:
        """In each symbol's order of events: what the strategy closed, what it opened, and then the stops."""
        closing, opening = (
            [
                Fill(each.symbol, each.filled, each.fill_price, each.shares - each.sent)
                for each in orders
                if each.intent == intent
            ]
            for intent in (CLOSE, OPEN)
        )
        protective = [fill_of(order) for order in orders if order.intent == PROTECT and order.filled]
        merged, stops = [each for each in protective if not each.stop], [each for each in protective if each.stop]
        return closing + merged + opening + stops

    def objection(self, order: Order, held: float, exits: Exits | None) -> str | None:
        return objection(self._setup, order, held, exits)

    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        now, schedule = self._setup.clock.now(), self._schedule
        overdue, watched = [], []
        for order in orders:
            hours = schedule.hours(order)
            if order.is_open and now >= hours.end:
                overdue.append(order)
            elif order.is_open and (order.status == SENDING or now >= hours.open):
                watched.append(order)
        known, closing = {each.id: each for each in orders}, {each.symbol for each in orders if each.intent == CLOSE}
        for latest in self._orders.end(overdue) + self._orders.look_up(watched):
            is_over = now >= schedule.hours(latest).close
            if latest.status in (RECORDED, SENDING) and now > schedule.window(latest).last:
                if latest.intent == OPEN and latest.symbol in closing and latest.status == RECORDED:
                    latest = _rested(latest)._replace(detail="the position was not closed first")
                else:
                    latest = latest._replace(status=LAPSED, detail="not sent in time")
            elif latest.status in ("canceled", "expired") and is_priced(latest) and is_over:
                latest = _rested(latest)
            if latest != known[latest.id]:
                yield latest

    def send(self, agenda: Agenda) -> Iterator[list[Order]]:
        return Dispatch(agenda, self._setup, self._schedule, self._account, self._orders).run()

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        ended = {order.id: order for order in self._orders.withdraw([order for order in orders if order.is_open])}
        return [ended.get(order.id, order) for order in orders]

    def reconcile(self, held: Mapping[str, float], protective: Sequence[Order]) -> dict[str, str]:
        self._account.checked()
        theirs, ours, mismatches = self._account.holdings(), {each.id for each in protective if each.is_open}, {}
        working = {
            each["symbol"]
            for each in self._account.open_orders()
            if each["client_order_id"] not in ours and not self._journal.recall(f"ignored {each['id']}")
        }
        unbooked: dict[str, float] = defaultdict(float)
        for order in protective:
            unbooked[order.symbol] += order.filled
        for symbol, booked in held.items():
            shares = booked + unbooked[symbol]
            if abs((there := theirs.get(their_name(symbol), BrokerHolding()).shares) - shares) > 1e-5:
                mismatches[symbol] = f"Alpaca holds {there:.10g} {symbol} and the log {shares:.10g}"
            elif their_name(symbol) in working:
                mismatches[symbol] = f"Alpaca has an open order in {symbol} that is stuck, or not in the log"
        return mismatches

    def adopt_account(self) -> None:
        self._account.adopt()

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        theirs, names = self._account.holdings(), set(map(their_name, symbols))
        for order in self._account.open_orders():
            if order["symbol"] in names:
                self._journal.remember(f"ignored {order['id']}", "alpaca order")
        return {symbol: round(theirs.get(their_name(symbol), BrokerHolding()).shares, 6) for symbol in symbols}


def _rested(order: Order) -> Order:
    """Its day ended before the price came to it, which is nothing to be alerted to."""
    if order.good_for > 1:
        return order._replace(status=CARRIED)
    return order._replace(status="cut" if order.filled else "unfilled")

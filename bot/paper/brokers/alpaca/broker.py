"""This module is Alpaca as the trader sees it. Every order is a day order, so one that rests is sent each evening."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import ClassVar

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.paper.brokers.alpaca.blotter import Blotter
from bot.paper.brokers.alpaca.dispatch import Dispatcher
from bot.paper.brokers.alpaca.gateway import OrderGateway
from bot.paper.brokers.alpaca.protection import fill_of
from bot.paper.brokers.alpaca.restrictions import objection, refused_rules
from bot.paper.brokers.alpaca.schedule import LAST_MOMENT, Schedule, is_priced
from bot.paper.brokers.alpaca.sizing import expired
from bot.paper.brokers.alpaca.splits import SplitWatch
from bot.paper.brokers.alpaca.wire import UNSENT, is_working
from bot.paper.brokers.interface import Agenda, Broker, BrokerError, BrokerSetup, Changes
from bot.paper.store.journal import Journal
from bot.paper.store.outbox import shortened
from bot.paper.store.rows import CLOSE, LAPSED, OPEN, PROTECT, RECORDED, SENDING, Order
from data.readers.alpaca.client import AlpacaClient, their_name
from sinnbot_runtime.errors import InputError


class Alpaca(Broker):
    """A paper account at Alpaca, which fills orders at real quotes."""

    is_outside = True
    default_rules: ClassVar = {"whole_shares": True}  # Alpaca has fractions of only some stocks.

    def __init__(self, setup: BrokerSetup, journal: Journal) -> None:
        self._setup = setup
        self._gateway = OrderGateway(_client(setup), setup, journal)
        self._schedule = Schedule(setup.calendar, setup.minutes)
        self._splits = SplitWatch(self._gateway)

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        """Raise InputError for a rule that Alpaca cannot honour, for missing keys or for a URL that is not allowed."""
        if refused := refused_rules(setup):
            raise InputError(f"Alpaca cannot honour {min(refused)}. Remove it, or use the built-in broker.")
        _client(setup)

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Alpaca":
        return cls(setup, journal)

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill]:
        """Return the orders' fills in the order that they must be booked: closes, then opens, and then stops."""
        fills: dict[str, list[Fill]] = {CLOSE: [], "merged": [], OPEN: [], PROTECT: []}
        for order in orders:
            if order.intent != PROTECT:
                fills[order.intent].append(
                    Fill(order.symbol, order.filled, order.fill_price, order.shares - order.sent)
                )
            elif order.filled:
                fill = fill_of(order)
                fills[PROTECT if fill.stop else "merged"].append(fill)
        return [fill for group in fills.values() for fill in group]

    def objection(self, order: Order, held: float, exits: Exits | None) -> str | None:
        return objection(self._setup, order, held, exits)

    def follow(self, orders: Sequence[Order]) -> Iterable[Order]:
        """Look up the orders that can have changed, cancel those whose bar is over, and yield each that has changed."""
        now = self._setup.clock.now()
        self._gateway.failures.clear()  # A tick begins with this call, and `send` reports its failures at the end.
        hours = {order.id: self._schedule.hours(order) for order in orders if order.is_open}
        watched = [each for each in orders if each.is_open and (each.status == SENDING or now >= hours[each.id].open)]
        latest = self._gateway.look_up(watched)
        unended = [
            latest.get(each.id, each) for each in watched if each.id not in latest or is_working(latest[each.id])
        ]
        latest |= self._gateway.cancel([order for order in unended if now >= hours[order.id].end])
        known = set(orders)
        closing = {order.symbol for order in orders if order.intent == CLOSE}
        for order in latest.values():
            is_over = now >= hours[order.id].close
            if order.status in UNSENT and now > self._schedule.window(order).last:
                if order.intent == OPEN and order.symbol in closing and order.status == RECORDED:
                    order = expired(order)._replace(detail="the position was not closed first")
                else:
                    order = order._replace(status=LAPSED, detail="not sent in time")
            elif order.status in ("canceled", "expired") and is_priced(order) and is_over:
                order = expired(order)
            if order not in known:
                yield order

    def send(self, agenda: Agenda) -> Changes:
        """Send the orders and stops of the session under way, or of the next. Nothing is sent around the close.

        What has failed for single symbols in this tick is raised as one BrokerError, after all else has been done.
        """
        calendar = self._setup.calendar
        now = self._setup.clock.now()
        session = calendar.next_session(calendar.last_finished(now, timedelta()))
        hours = self._schedule.of_session(session)
        if hours.eve <= now <= hours.close - LAST_MOMENT:
            blotter = Blotter(agenda, self._setup, self._schedule, session, self._splits)
            for changed in filter(None, Dispatcher(blotter, self._gateway).run()):
                blotter.record(changed)
                yield changed
        if failures := self._gateway.failures:
            raise BrokerError(" ".join(shortened([f"{subject}: {error}" for subject, error in failures.items()])))

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        ended = {order.id: order for order in self._gateway.withdraw([order for order in orders if order.is_open])}
        return [ended.get(order.id, order) for order in orders]

    def reconcile(self, held: Mapping[str, float], protective: Sequence[Order]) -> dict[str, str]:
        """Describe each symbol in which Alpaca holds other shares than our books, or has an order that is not ours."""
        gateway = self._gateway
        gateway.verify()
        holdings = gateway.holdings(held)
        ours = {order.id for order in protective if order.is_open}
        foreign = {
            record["symbol"]
            for order_id, record in gateway.listed_orders().items()
            if order_id not in ours and not gateway.journal.recall(f"ignored {record['id']}")
        }
        mismatches = {}
        for symbol, booked in held.items():
            shares = booked + sum(order.filled for order in protective if order.symbol == symbol)
            if symbol not in holdings:
                mismatches[symbol] = f"Alpaca cannot say how many {symbol} it holds"
            elif abs((at_alpaca := holdings[symbol].shares) - shares) > 1e-5:
                mismatches[symbol] = f"Alpaca holds {at_alpaca:.10g} {symbol} and the log {shares:.10g}"
            elif their_name(symbol) in foreign:
                mismatches[symbol] = f"Alpaca has an open order in {symbol} that is stuck, or not in the log"
        return mismatches

    def adopt_account(self) -> None:
        self._gateway.journal.remember(f"adopted {self._gateway.read('account')['id']}", "alpaca account")

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        for record in self._gateway.listed_orders().values():
            if record["symbol"] in map(their_name, symbols):
                self._gateway.journal.remember(f"ignored {record['id']}", "alpaca order")
        return {symbol: round(holding.shares, 6) for symbol, holding in self._gateway.holdings(symbols).items()}


def _client(setup: BrokerSetup) -> AlpacaClient:
    """Return a client for the account. Missing keys, or a URL that could trade real money, raise InputError."""
    return AlpacaClient.for_trading(setup.url, setup.clock.now, setup.clock.sleep)

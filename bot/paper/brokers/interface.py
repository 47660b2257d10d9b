"""This module defines what the trader asks of a broker. A broker only reports fills, and the engine books them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.engine.rules import Rules
from bot.engine.state import AccountState
from bot.paper.clock import Clock
from bot.paper.store.journal import Journal
from bot.paper.store.rows import WITHDRAWN, Order
from data.calendar import Calendar

Changes = Iterable[list[Order]]
"""Batches of new or changed orders. The trader commits each batch to the trade log before it asks for the next."""


class BrokerError(Exception):
    """The broker did not give a definite answer, or cannot go on. The next tick asks it again."""


class BrokerSetup(NamedTuple):
    """The parts of the config that a broker may need, and the clock."""

    rules: Rules
    calendar: Calendar
    clock: Clock
    url: str
    minutes: int | None = None  # the length of an intraday bar, or None for daily bars


class Agenda(NamedTuple):
    """What a broker needs to know of an account in order to send its orders and stops."""

    time: str  # the time of the last bar that the account has settled
    state: AccountState  # the account as it stood after that bar
    orders: Sequence[Order]  # the orders that are not booked yet, with the protective ones last
    foresee: Callable[[Mapping[str, float], Sequence[Order]], AccountState]  # the state after these splits and fills
    new_id: Callable[[str, str], str]  # makes an order's id from a text that says what it is for, and its symbol


class Broker:
    """The built-in broker, and the base class of the outside ones.

    The built-in broker's orders never leave the trade log, and the engine fills them as it does in a backtest. So most
    of these methods have nothing to do until an outside broker overrides them.
    """

    is_outside: ClassVar = False  # An outside broker follows the real clock, has one account and its own prices.
    default_rules: ClassVar[Mapping[str, Any]] = {}  # the trading rules whose defaults differ from a backtest's

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        """Raise InputError if the broker could not work with these settings. Nothing has been stored yet."""

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Broker":
        """Return a broker for one account. It may keep facts in the `journal` that must outlast a restart."""
        return cls()

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill] | None:
        """Return the fills that these logged orders record, or None if the engine is to fill them from the bar."""
        return None

    def objection(self, order: Order, held: float, exits: Exits | None) -> str | None:
        """Return why the broker could never take this order beside a holding with these stops, or None if it could."""
        return None

    def follow(self, orders: Sequence[Order]) -> Iterable[Order]:
        """Ask the broker what has become of these orders, and yield each one that has changed."""
        return ()

    def send(self, agenda: Agenda) -> Changes:
        """Send the orders whose time has come, and keep a protective order at work for each holding that has stops."""
        return ()

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """Try to take these orders back, and return each of them as it then stands."""
        return [order._replace(status=WITHDRAWN) for order in orders]

    def reconcile(self, held: Mapping[str, float], protective: Sequence[Order]) -> dict[str, str]:
        """Compare the broker's account with our books, and describe the difference in each symbol that has one.

        `held` is the shares in our books. It does not yet count what the `protective` orders have filled.
        """
        return {}

    def adopt_account(self) -> None:
        """Accept the account that the keys now lead to, even if it is not the one that the trade log began with."""

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        """Return the broker's shares of each symbol for our books to take over, and ignore its open orders in them."""
        return {}

"""What the trader asks of a broker. A broker keeps nothing and books nothing: it reports, and the engine books."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.engine.rules import Rules
from bot.engine.state import AccountState
from bot.paper.clock import Clock
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Order
from data.calendar import Calendar


class BrokerError(Exception):
    """The broker gave no definite answer. The next tick asks again."""


class BrokerSetup(NamedTuple):
    """What a broker may need, beyond the log."""

    rules: Rules
    calendar: Calendar
    clock: Clock
    url: str
    minutes: int | None = None  # the length of a bar, if intraday


class Agenda(NamedTuple):
    """An account between two bars."""

    time: str  # of the last bar that it settled
    state: AccountState  # on that bar
    orders: Sequence[Order]  # all that are not yet booked, the protective ones last
    foresee: Callable[[Mapping[str, float], Sequence[Order]], AccountState]  # after splits and these orders' fills
    new_id: Callable[[str, str], str]  # for an occasion and a symbol


class Broker(Protocol):
    is_outside: ClassVar[bool]  # it follows the real clock, holds one account, and has prices of its own
    default_rules: ClassVar[Mapping[str, Any]]  # where they differ from a backtest's

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        """Refuse, before anything is stored, what it could not work with."""

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Broker": ...

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill] | None:
        """What these orders came to, calling nobody. None leaves it to the engine, at the bar's own prices."""

    def objection(self, order: Order, held: float, exits: Exits | None) -> str | None:
        """Why it could never take this order, beside a holding with these stops. It calls nobody."""

    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        """Learn what became of the orders, and give each that changed."""

    def send(self, agenda: Agenda) -> Iterator[list[Order]]:
        """Send the orders whose time has come, and keep a protective one at work for each holding that has stops.

        The caller commits each batch of changed or new orders before it asks for the next.
        """

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """Try to take the orders back, and give each as it then stands."""

    def reconcile(self, held: Mapping[str, float], protective: Sequence[Order]) -> dict[str, str]:
        """The symbols in which the broker's books differ from ours, each with the difference in words."""

    def adopt_account(self) -> None:
        """Go on with the account that the keys now lead to, even if it is not the one that the log began with."""

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        """The shares that the broker holds of each, for the books to take. Its open orders in them no longer count."""

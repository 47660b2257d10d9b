"""What the trader asks of a broker. A broker keeps nothing: all that it needs to know is in the orders."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from bot.engine.account import Account

RECORDED = "recorded"  # in the log, and nowhere else
SENDING = "sending"  # may or may not have reached the broker
WITHDRAWN = "withdrawn"
LAPSED = "lapsed"

# Any other status, including one that we have never heard of, is open.
FINAL = frozenset({"filled", "cut", "unfilled", "canceled", "expired", "rejected", "replaced", WITHDRAWN, LAPSED})


class BrokerError(Exception):
    """The broker gave no definite answer. The next tick asks again."""


class Order(NamedTuple):
    """A market order for one open, and the last that is known of it. Negative shares sell."""

    id: str
    symbol: str
    shares: float
    price: float  # the close that it was sized on
    reason: str
    due: str | None  # the session; None is whichever bar comes next
    status: str = RECORDED
    sent: float = 0.0
    filled: float = 0.0
    fill_price: float = 0.0
    detail: str = ""

    @property
    def is_open(self) -> bool:
        return self.status not in FINAL

    def is_due(self, time: str) -> bool:
        return self.due is None or self.due <= time


class Broker(Protocol):
    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        """Learn what became of the orders, and give each that changed."""

    def send(self, orders: Sequence[Order], cash: float) -> Iterator[list[Order]]:
        """Send those whose time has come. The caller commits each batch of changes before it asks for the next."""

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        """Try to take the orders back before their open, and give each as it then stands."""

    def disputes(self, held: Mapping[str, float]) -> dict[str, str]:
        """The symbols in which the broker's books differ from ours, each with the difference in words."""

    @staticmethod
    def fill(account: Account, row: int, due: Sequence[Order]) -> list[Order]:
        """Book this bar's fills and value the account, calling nobody. Gives the orders that this changed."""

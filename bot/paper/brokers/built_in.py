"""The built-in broker. Its orders never leave the log, and the engine fills them as it does a backtest's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from bot.engine.exits import Exits
from bot.paper.brokers.interface import Agenda, BrokerSetup
from bot.paper.store.journal import Journal
from bot.paper.store.rows import WITHDRAWN, Order


class BuiltIn:
    is_outside: ClassVar[bool] = False
    default_rules: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        """It honours every rule."""

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "BuiltIn":
        return cls()

    @staticmethod
    def fills(orders: Sequence[Order]) -> None:
        return None

    def objection(self, order: Order, held: float, exits: Exits | None) -> None:
        return None

    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        return iter(())

    def send(self, agenda: Agenda) -> Iterator[list[Order]]:
        return iter(())

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        return [order._replace(status=WITHDRAWN) for order in orders]

    def reconcile(self, held: Mapping[str, float], protective: Sequence[Order]) -> dict[str, str]:
        return {}

    def adopt_account(self) -> None:
        """It has no books but ours."""

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        return {}

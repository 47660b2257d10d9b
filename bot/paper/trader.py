"""One account's part of a tick. It keeps nothing in memory: what is due is worked out from the log each time."""

import hashlib
import json
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from bot.engine.result import ready_row
from bot.paper.books import DEPOSIT, REASONS, Books
from bot.paper.brokers.interface import Broker, BrokerError, Order
from bot.paper.clock import Clock, instant
from bot.paper.feed.sources import Feed
from bot.paper.settings import Settings
from bot.paper.store.bars import row_of, time_of
from bot.paper.store.journal import Journal, Row
from bot.paper.views import last_command
from bot.research.backtest import refuse_look_ahead
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

PAUSED, DISPUTED = "paused", "the broker disagrees"
_STATE = """
    SELECT s.*, d.time AS decided, d.command_id, t.settings
    FROM states s JOIN settings t ON t.id = s.settings_id LEFT JOIN decisions d ON d.id = s.decision_id
    WHERE s.account = :account"""


class WarmingUp(InputError):
    """The strategy has too little history to have an opinion yet."""


def orders_of(journal: Journal, decision: int) -> list[Order]:
    query = f"SELECT {', '.join(Order._fields)} FROM order_status WHERE decision_id = :id ORDER BY symbol"
    return [Order(*row) for row in journal.rows(query, id=decision)]


@dataclass
class Trader:
    name: str
    settings: Settings
    broker: Broker
    journal: Journal
    feed: Feed
    clock: Clock
    checked: bool = False  # for look-ahead

    def refuse_changes(self) -> None:
        """Of the two settings that an open account cannot change."""
        if state := self._state():
            was, now = json.loads(state.settings), self.settings
            for key, old, new in ("cash", was["rules"]["cash"], now.rules.cash), ("broker", was["broker"], now.broker):
                if old != new:
                    raise InputError(
                        f"accounts.{self.name}.{key} was {old} when the account opened, and cannot change. "
                        "Give the account a new name to start afresh."
                    )

    def obey(self, bars: Bars) -> None:
        """Decide again on the last row if a command is waiting, so that it acts before the next bar does."""
        command_id, _ = last_command(self.journal, self.name)
        if command_id and (state := self._state()):
            is_level = state.time == time_of(bars, -1) and state.settings == self.settings.record(bars)
            if is_level and command_id != state.command_id:
                self._decide(self.settings.traded(bars))

    def advance(self, bars: Bars) -> None:
        """Settle every bar that is not yet settled, decide once on the newest, and see to the orders."""
        for order in self.broker.follow(self._pending(state := self._state())):
            self._note([order])
        traded = self.settings.traded(bars)
        self._settle(traded, state, self.settings.record(bars))
        self._decide(traded)
        orders = self._pending(state := self._state())
        if any(order.is_open for order in orders):
            for changed in self.broker.send(orders, json.loads(state.books)["book"]["cash"] / 100):
                self._note(changed)

    def _settle(self, bars: Bars, state: Row, record: str) -> None:
        newest = len(bars) - 1
        first = row_of(bars, state.time) + 1 if state else newest
        if first > newest and state.settings == record:
            return
        books, orders = self._books(bars, state), self._pending(state)
        with self.journal.writing():
            settings = state.settings_id if state and state.settings == record else self._record(record)
            if not state:
                self._enter([_deposit(time_of(bars, newest), int(books.book["cash"]))])
            for row in range(first, newest + 1):
                time = time_of(bars, row)
                due = [order for order in orders if order.is_due(time)]
                changed = books.settle(row, self.broker.fill, due)
                if unfinished := [order.symbol for order in changed or due if order.is_open]:
                    raise BrokerError(f"The order in {unfinished[0]} is still open at the broker, so {time} must wait.")
                self._note(changed)
                self._enter(books.take_entries(), due)
                cents = {"cash_cents": int(books.book["cash"]), "equity_cents": int(books.account.equity[row])}
                self.journal.add("equity", [{"account": self.name, "time": time, **cents, "settings_id": settings}])
                orders = [] if due else orders
            self._save(books, settings, state.decision_id if state else None, bool(orders))

    def _decide(self, bars: Bars) -> None:
        state, row, time = self._state(), len(bars) - 1, time_of(bars, -1)
        command_id, word = last_command(self.journal, self.name)
        earlier = self._pending(state)
        if (state.decided, state.command_id) == (time, command_id) or self._are_working(earlier):
            return
        targets, figures = self._targets(bars, state, word)
        withdrawn = self.broker.withdraw(earlier)
        changed = [order for order in withdrawn if order not in earlier]
        if any(order.is_open or order.filled for order in withdrawn):
            self._note(changed)
            return
        books = self._books(bars, state)
        frozen = {} if word == "flatten" else self.feed.frozen(bars)
        frozen |= {symbol: f"{DISPUTED}: {how}" for symbol, how in self.broker.disputes(books.holdings()).items()}
        frozen |= dict.fromkeys(bars.symbols if word == "pause" else (), PAUSED)
        books.decide(row, targets, frozen, word if command_id != state.command_id else None, state.decided == time)
        due = self.feed.next_open()  # last of all, because a refit can outlast the wait for an open
        decision = {"account": self.name, "time": time, "due": due and due.isoformat(), "at": self._now()}
        with self.journal.writing():
            self._note(changed)
            id_ = self.journal.add(
                "decisions", [decision | {"settings_id": state.settings_id, "command_id": command_id}]
            )
            self.journal.add("targets", _target_rows(id_, books, frozen, figures))
            orders = self._order_rows(id_, books, f"{time} {command_id}")
            self.journal.add("orders", orders)
            self._enter(books.take_entries())
            self._save(books, state.settings_id, id_, bool(orders))
        log.info("%s: decided on %s; orders for %s: %d", self.name, time, due or "the next bar", len(orders))

    def _targets(self, bars: Bars, state: Row, command: str | None) -> tuple[Matrix, dict[str, Matrix]]:
        if command == "flatten":  # it must work with a broken strategy too
            return np.full(bars.traded.close.shape, np.nan, order="F"), {}
        strategy = self.settings.strategy
        if not self.checked:
            refuse_look_ahead(strategy, bars)
            self.checked = True
        plan = strategy.plan(bars)
        if state.decided is None and not self.feed.is_replay:
            try:
                ready_row(strategy, bars, plan)
            except InputError as error:
                raise WarmingUp(error) from None
        return plan.targets, strategy.explain(bars)

    def _are_working(self, orders: Sequence[Order]) -> bool:
        """Whether their open has passed, so that taking them back would rewrite the past."""
        return any(order.due and self.feed.has_opened(date.fromisoformat(order.due)) for order in orders[:1])

    def _order_rows(self, decision: int, books: Books, occasion: str) -> list[dict[str, Any]]:
        """An id follows from what the order is for, so that a log restored from a backup cannot send it again."""
        rows, prices = [], books.prices(-1)
        if len(ordered := np.flatnonzero(books.positions["order"])):
            prefix = self.journal.recall("id")
        for j in ordered:
            symbol, position = books.bars.symbols[j], books.positions[j]
            digest = hashlib.sha256(repr((self.name, occasion, symbol)).encode()).hexdigest()[:24]
            order = {"symbol": symbol, "shares": float(position["order"]), "price": prices[j]}
            rows.append(
                {"id": f"{prefix}-{digest}", "decision_id": decision, **order, "reason": REASONS[position["reason"]]}
            )
        return rows

    def _state(self) -> Row:
        return self.journal.row(_STATE, account=self.name)

    def _pending(self, state: Row) -> list[Order]:
        """The orders of the last decision, until the bar that they are due on is settled."""
        return orders_of(self.journal, state.decision_id) if state and state.pending else []

    def _books(self, bars: Bars, state: Row) -> Books:
        return Books(self.settings.strategy, bars, self.settings.rules, state and state.books)

    def _record(self, settings: str) -> int:
        return self.journal.add("settings", [{"account": self.name, "settings": settings, "at": self._now()}])

    def _note(self, orders: Iterable[Order]) -> None:
        fields, at = ("status", "sent", "filled", "fill_price", "detail"), self._now()
        events = [{"order_id": each.id, **{name: getattr(each, name) for name in fields}, "at": at} for each in orders]
        self.journal.add("order_events", events)

    def _enter(self, entries: list[dict[str, Any]], due: Sequence[Order] = ()) -> None:
        causes = {(order.symbol, "fill", order.reason): order.id for order in due}
        for entry in entries:
            entry |= {"account": self.name, "order_id": causes.get((entry["symbol"], entry["kind"], entry["reason"]))}
        self.journal.add("ledger", entries)

    def _save(self, books: Books, settings: int, decision: int | None, pending: bool) -> None:
        state = {"account": self.name, "time": time_of(books.bars, -1), "settings_id": settings}
        self.journal.add(
            "states", [state | {"decision_id": decision, "pending": pending, "books": books.state(-1)}], "REPLACE"
        )

    def _now(self) -> str:
        return instant(self.clock.now())


def _deposit(time: str, cents: int) -> dict[str, Any]:
    nothing = {"symbol": None, "shares": 0.0, "price": 0.0, "fee_cents": 0, "reason": ""}
    return {"time": time, "kind": DEPOSIT, "cash_cents": cents, **nothing}


def _target_rows(
    decision: int, books: Books, frozen: dict[str, str], figures: dict[str, Matrix]
) -> list[dict[str, Any]]:
    symbols = books.bars.symbols
    listed = {name: np.broadcast_to(values, len(symbols)).tolist() for name, values in figures.items()}
    explained = (
        {name: each[j] for name, each in listed.items() if math.isfinite(each[j])} for j in range(len(symbols))
    )
    columns = {
        "decision_id": [decision] * len(symbols),
        "symbol": symbols,
        "price": books.prices(-1),
        "held": books.positions["shares"].tolist(),
        "target": books.positions["target"].tolist(),
        "wanted": books.positions["wanted"].tolist(),
        "frozen": map(frozen.get, symbols),
        "rule": books.rules_applied(),
        "figures": (json.dumps(each) if each else None for each in explained),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

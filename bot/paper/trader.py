"""One account's part of a tick. It keeps nothing in memory: what is due is worked out from the log each time."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from bot.engine.result import ready_row
from bot.paper.books import Books
from bot.paper.brokers.interface import Broker
from bot.paper.clock import Clock, instant
from bot.paper.feed.interface import Feed
from bot.paper.settings import Settings
from bot.paper.store.bars import row_of, time_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import DEPOSIT, Checkpoint, Equity, LedgerEntry, Order
from bot.research.backtest import refuse_look_ahead
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan

logger = logging.getLogger(__name__)

PAUSED, MISMATCH = "paused", "the broker disagrees"


class WarmingUp(InputError):
    """The strategy has too little history to have an opinion yet."""


@dataclass
class Trader:
    name: str
    settings: Settings
    broker: Broker
    journal: Journal
    feed: Feed
    clock: Clock
    checked: bool = False  # for look-ahead

    def __post_init__(self) -> None:
        self.log = self.journal.account(self.name)

    def refuse_changes(self) -> None:
        """Of the two settings that an open account cannot change."""
        if recorded := self.log.settings():
            was, now = recorded[-1].values, self.settings
            for key, old, new in ("cash", was["rules"]["cash"], now.rules.cash), ("broker", was["broker"], now.broker):
                if old != new:
                    raise InputError(
                        f"accounts.{self.name}.{key} was {old} when the account opened, and cannot change. "
                        "Give the account a new name to start afresh."
                    )

    def apply_command(self, bars: Bars) -> None:
        """Decide again on the last row if a command is waiting, so that it acts before the next bar does."""
        command = self.log.last_command()
        if command and (saved := self.log.checkpoint()):
            is_level = saved.time == time_of(bars, -1) and saved.settings.values == self.settings.record(bars)
            if is_level and (saved.decision is None or saved.decision.command_id != command.id):
                self._decide(self.settings.traded(bars), saved)

    def advance(self, bars: Bars) -> None:
        """Settle every bar that is not yet settled, decide once on the newest, and see to the orders."""
        saved = self.log.checkpoint()
        for order in self.broker.follow(self.log.pending_orders(saved)):
            self.log.update_orders([order], self._now())
        traded = self.settings.traded(bars)
        saved = self._decide(traded, self._settle(bars, traded, saved))
        orders = self.log.pending_orders(saved)
        if any(order.is_open for order in orders):
            for changed in self.broker.send(orders, saved.state.book["cash"] / 100):
                self.log.update_orders(changed, self._now())

    def mismatches(self) -> dict[str, str]:
        """The symbols in which the last decision found the broker to differ."""
        return {symbol: why for symbol, why in self.log.frozen_now().items() if why.startswith(MISMATCH)}

    def _settle(self, bars: Bars, traded: Bars, saved: Checkpoint | None) -> Checkpoint:
        newest, record = len(bars) - 1, self.settings.record(bars)
        first = row_of(bars, saved.time) + 1 if saved else newest
        settings = saved.settings if saved and saved.settings.values == record else None
        if saved and settings and first > newest:
            return saved
        books, orders = self._books(traded, saved), self.log.pending_orders(saved)
        with self.journal.writing():
            settings = settings or self.log.add_settings(record, self._now())
            if saved is None:
                self.log.add_entries(
                    [LedgerEntry(time_of(bars, newest), None, DEPOSIT, cash_cents=int(books.account.cash))]
                )
            for row in range(first, newest + 1):
                settled = books.settle(row, orders)
                self.log.update_orders(settled.outcomes, self._now())
                self.log.add_entries(settled.entries)
                self.log.add_equity(Equity(time_of(bars, row), settled.cash_cents, settled.equity_cents, settings.id))
                orders = settled.waiting
            decision = saved.decision if saved else None
            saved = Checkpoint(time_of(bars, newest), settings, decision, bool(orders), books.account.state(newest))
            self.log.save_checkpoint(saved)
        return saved

    def _decide(self, bars: Bars, saved: Checkpoint) -> Checkpoint:
        row, last, command = len(bars) - 1, saved.decision, self.log.last_command()
        command_id, word = (command.id, command.word) if command else (None, None)
        again = last is not None and last.time == saved.time
        is_new_command = command_id != (last.command_id if last else None)
        earlier = self.log.pending_orders(saved)
        if (again and not is_new_command) or self._are_working(earlier):
            return saved
        plan, figures = self._plan(bars, saved, word)
        withdrawn = self.broker.withdraw(earlier)
        changed = [order for order in withdrawn if order not in earlier]
        if any(order.is_open or order.filled for order in withdrawn):
            self.log.update_orders(changed, self._now())
            return saved
        books = self._books(bars, saved)
        frozen = self._frozen(books, word)
        undecided = row_of(bars, last.time) + 1 if last else row
        rebalance = bool((plan.rebalance_rows >= undecided).any())  # one that fell in downtime is made up
        entries = books.decide(row, plan.targets, rebalance, frozen, word if is_new_command else None, again)
        session = self.feed.next_open()  # last of all, because a refit can outlast the wait for an open
        due = session.isoformat() if session else None
        orders = self._with_ids(books.orders(row, due), f"{saved.time} {command_id}")
        with self.journal.writing():
            self.log.update_orders(changed, self._now())
            decision = self.log.add_decision(saved.time, due, saved.settings.id, command, rebalance, self._now())
            self.log.add_targets(decision.id, books.targets(row, frozen, figures))
            self.log.add_orders(decision.id, orders)
            self.log.add_entries(entries)
            saved = saved._replace(decision=decision, pending=bool(orders), state=books.account.state(row))
            self.log.save_checkpoint(saved)
        logger.info("%s: decided on %s; orders for %s: %d", self.name, saved.time, due or "the next bar", len(orders))
        return saved

    def _plan(self, bars: Bars, saved: Checkpoint, command: str | None) -> tuple[Plan, dict[str, Matrix]]:
        if command == "flatten":  # it must work with a broken strategy too
            return Plan(np.full(bars.traded.close.shape, np.nan, order="F")), {}
        strategy = self.settings.strategy
        if not self.checked:
            refuse_look_ahead(strategy, bars)
            self.checked = True
        plan = strategy.plan(bars)
        if saved.decision is None and not self.feed.is_replay:
            try:
                ready_row(strategy, bars, plan)
            except InputError as error:
                raise WarmingUp(error) from None
        return plan, strategy.explain(bars)

    def _frozen(self, books: Books, command: str | None) -> dict[str, str]:
        """The symbols in which to make no order, each with the reason."""
        frozen = {} if command == "flatten" else self.feed.frozen(books.bars)
        frozen |= {symbol: f"{MISMATCH}: {how}" for symbol, how in self.broker.reconcile(books.holdings()).items()}
        if command == "pause":
            frozen |= dict.fromkeys(books.bars.symbols, PAUSED)
        return frozen

    def _are_working(self, orders: Sequence[Order]) -> bool:
        """Whether their open has passed, so that taking them back would rewrite the past."""
        due = orders[0].due if orders else None
        return due is not None and self.feed.has_opened(date.fromisoformat(due))

    def _with_ids(self, orders: Sequence[Order], occasion: str) -> list[Order]:
        """An id follows from what the order is for, so that a log restored from a backup cannot send it again."""
        prefix = self.journal.recall("id") if orders else None
        digests = (hashlib.sha256(repr((self.name, occasion, order.symbol)).encode()).hexdigest() for order in orders)
        return [order._replace(id=f"{prefix}-{digest[:24]}") for order, digest in zip(orders, digests, strict=True)]

    def _books(self, bars: Bars, saved: Checkpoint | None) -> Books:
        return Books(self.settings.strategy, self.settings, bars, saved.state if saved else None)

    def _now(self) -> str:
        return instant(self.clock.now())

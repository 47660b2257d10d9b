"""An account's history done again by the engine: the decisions as recorded, on some edition of the bars.

The trader does this to correct its books, and the audit to check them.
"""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.engine.state import AccountState
from bot.paper.books import Books, Settlement
from bot.paper.brokers.registry import BROKERS
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until, time_of
from bot.paper.store.rows import (
    CORRECTED,
    FLATTENED,
    NOT_A_MEMBER,
    Checkpoint,
    Decision,
    Equity,
    LedgerEntry,
    Order,
    Target,
)
from data.bars import Bars
from strategies.constants import TOLERANCE
from strategies.contract import Strategy
from strategies.targets import Plan


class Settled(NamedTuple):
    row: int
    close: Equity
    settlement: Settlement
    decision: Decision | None  # the last decision before this bar
    logged: Sequence[Order]  # that decision's orders as the log has them, if they were still pending


class Decided(NamedTuple):
    row: int
    decision: Decision
    targets: Mapping[str, Target]
    entries: list[LedgerEntry]
    logged: Sequence[Order]


class Rebuild:
    """Replays an account from the checkpoint `start`, which must still hold on these bars, or from its opening."""

    def __init__(self, log: AccountLog, bars: Bars, edition: int, start: Checkpoint | None) -> None:
        self._log, self._bars, self._edition = log, bars, edition
        closes = log.booked_equity(start.time if start else "", edition)
        self._settings_ids = {each.time: each.settings_id for _, each in closes}
        self._row = row_until(bars, start.time) if start else row_until(bars, log.opened()) - 1
        self._last = start.decision if start else None
        self._pending = log.pending_orders(start) if start and start.pending else None
        self._decisions = collections.deque(log.decisions(self._last, edition))
        earliest = self._decisions[0].edition if self._decisions else edition
        self._corrections = log.corrections(earliest, edition)
        settings_id = start.settings.id if start else min(self._settings_ids.values())
        self._open_books(settings_id, start.state if start else None)

    def run(self, until: str, before_edition: int) -> Iterator[Settled | Decided]:
        """Settle each bar up to a time, and make on it the decisions that were made on earlier editions."""
        end = row_until(self._bars, until)
        while True:
            while self._decisions and self._decisions[0].edition < before_edition:
                if min(self._row_of(self._decisions[0]), end) > self._row:
                    break
                yield self._decide(self._decisions.popleft())
            if self._row >= end:
                return
            yield self._settle()

    def use_settings(self, settings_id: int) -> None:
        if settings_id > self._settings.id:
            self._open_books(settings_id, self.books.account.state(self._row))

    def checkpoint(self) -> Checkpoint:
        time, state = time_of(self._bars, self._row), self.books.account.state(self._row)
        return Checkpoint(time, self._settings, self._last, self._pending is not None, state, self._edition)

    def _open_books(self, settings_id: int, state: AccountState | None) -> None:
        """The recorded targets or requests are followed, so only the traits of the strategy are needed."""
        self._settings = self._log.settings_with(settings_id)
        record = self._settings.values
        settings = Settings.recorded(record, Path())
        traits = {name: record[name] for name in ("band", "buy_once", "short") if name in record}
        strategy = Strategy(record["strategy"], len, **traits)
        self.books = Books(strategy, settings, settings.traded(as_recorded(self._bars, record)), state)
        self._targets = np.full(self.books.bars.traded.shape, np.nan, order="F")

    def _row_of(self, decision: Decision) -> int:
        """The row on which to make a decision again: that of its own bar, or the one before if that was withdrawn.

        The row is never later than one from which a later correction had the account go on.
        """
        later = (each.time for each in self._corrections if each.edition > decision.edition)
        return row_until(self._bars, min([decision.time, *later]))

    def _settle(self) -> Settled:
        time = time_of(self._bars, self._row + 1)
        self.use_settings(self._settings_ids.get(time, 0))
        self._row += 1
        logged = self._pending or []
        settled = self.books.settle(self._row, self._last, self._pending, self._log.protective_orders)
        self._pending = settled.waiting
        close = Equity(time, settled.cash_cents, settled.equity_cents, self._settings.id)
        return Settled(self._row, close, settled, self._last, logged)

    def _decide(self, decision: Decision) -> Decided:
        self.use_settings(decision.settings_id)
        books, row = self.books, self._row
        logged = self._log.targets(decision.id)
        said = [logged[symbol] for symbol in books.bars.symbols]
        frozen = {each.symbol: each.frozen for each in said if each.frozen}
        kept_out = {each.symbol for each in said if each.rule == FLATTENED}
        entries = books.act(row, decision.actions)
        requests = None
        if said[0].request is None:
            self._follow_targets(said, frozen.keys() | kept_out)
        else:  # in place of targets, the engine reads who is a member
            self._targets[row] = [each.rule != NOT_A_MEMBER for each in said]
            requests = [each.request or {} for each in said]
        plan = Plan(self._targets, np.array([row] if decision.rebalance else [], np.int64))
        entries += books.decide(row, plan, frozen, kept_out, self._last, requests)
        orders = self._log.orders(decision.id)
        unbooked = []
        if BROKERS[self._settings.values["broker"]].is_outside:  # its fills are facts, even if their bar is withdrawn
            unbooked = [order for order in self._pending or () if order.filled]
        self._pending = unbooked + orders
        self._last = decision
        return Decided(row, decision, logged, entries, orders)

    def _follow_targets(self, said: Sequence[Target], overruled: Collection[str]) -> None:
        row, rules = self._row, self.books.account.rules
        targets = np.array([each.target for each in said])
        absent = np.isnan(self.books.bars.traded.close[row])
        if np.abs(targets[~absent]).sum() > rules.gross_limit * (1 + TOLERANCE) and not rules.shares:
            # A symbol that had no bar then has one now, so its old target counts. It could lead to no order.
            targets[[each.symbol in overruled for each in said]] = 0
        self._targets[row] = targets
        self._targets[:row, absent] = targets[absent]  # for a symbol with no bar, the engine reads an earlier row


def correcting_entries(time: str, cash_cents: float, held: Mapping[str, float], right: Checkpoint) -> list[LedgerEntry]:
    """The ledger entries that bring this cash and these holdings to those of the `right` checkpoint."""
    prices = dict(zip(right.state.symbols, right.state.prices, strict=True))
    wanted = right.holdings
    entries = [
        LedgerEntry(time, symbol, "correction", shares, prices.get(symbol, 0.0), reason=CORRECTED)
        for symbol in sorted(held.keys() | wanted.keys())
        if (shares := round(wanted.get(symbol, 0.0) - held.get(symbol, 0.0), 6))
    ]
    if cash := int(right.state.book["cash"] - cash_cents):
        entries.append(LedgerEntry(time, None, "correction", cash_cents=cash, reason=CORRECTED))
    return entries

"""An account's history done again by the engine: the decisions as recorded, on some edition of the bars.

The trader does this to correct its books, and the audit to check them.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.engine.state import AccountState
from bot.paper.books import Books, Settlement
from bot.paper.brokers.registry import BROKERS
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until, time_of
from bot.paper.store.rows import CORRECTED, Checkpoint, Decision, Equity, LedgerEntry, Order, Target
from data.bars import Bars
from strategies.contract import Strategy
from strategies.tolerance import TOLERANCE


class Settled(NamedTuple):
    row: int
    close: Equity
    settlement: Settlement
    decision: Decision | None  # the last before it
    logged: Sequence[Order]  # its orders if they were pending, as the log has them


class Decided(NamedTuple):
    row: int
    decision: Decision
    targets: Mapping[str, Target]
    entries: list[LedgerEntry]
    logged: Sequence[Order]


class Rebuild:
    """From a `start` that still holds on these bars, or else from the account's opening."""

    def __init__(self, log: AccountLog, bars: Bars, edition: int, start: Checkpoint | None) -> None:
        self._log, self._bars, self._edition = log, bars, edition
        self._settings_ids = {each.time: each.settings_id for each in log.booked_equity(start.time if start else "")}
        self._row = row_until(bars, start.time) if start else row_until(bars, log.opened()) - 1
        self._last = start.decision if start else None
        self._pending = log.pending_orders(start) if start and start.pending else None
        self._decisions = collections.deque(log.decisions(self._last))
        earliest = self._decisions[0].edition if self._decisions else edition
        self._corrections = [each for each in log.corrections(earliest) if each.edition <= edition]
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
        """The recorded targets are followed, so only the traits of the strategy are needed."""
        self._settings = self._log.settings_with(settings_id)
        record = self._settings.values
        settings = Settings.recorded(record, Path())
        traits = {name: record[name] for name in ("band", "buy_once", "short") if name in record}
        strategy = Strategy(record["strategy"], len, **traits)
        self.books = Books(strategy, settings, settings.traded(as_recorded(self._bars, record)), state)
        self._targets = np.full(self.books.bars.traded.close.shape, np.nan, order="F")

    def _row_of(self, decision: Decision) -> int:
        """Its own bar. If that was withdrawn, the one before, but none after that from which the account went on."""
        later = (each.time for each in self._corrections if each.edition > decision.edition)
        return row_until(self._bars, min([decision.time, *later]))

    def _settle(self) -> Settled:
        time = time_of(self._bars, self._row + 1)
        self.use_settings(self._settings_ids.get(time, 0))
        self._row += 1
        logged, settled = self._pending or [], self.books.settle(self._row, self._last, self._pending)
        self._pending = settled.waiting
        close = Equity(time, settled.cash_cents, settled.equity_cents, self._settings.id)
        return Settled(self._row, close, settled, self._last, logged)

    def _decide(self, decision: Decision) -> Decided:
        self.use_settings(decision.settings_id)
        books, row, logged = self.books, self._row, self._log.targets(decision.id)
        targets = np.array([logged[symbol].target for symbol in books.bars.symbols])
        frozen = {symbol: each.frozen for symbol, each in logged.items() if each.frozen}
        entries = books.act(row, decision.actions)
        absent, rules = np.isnan(books.bars.traded.close[row]), books.account.rules
        if np.abs(targets[~absent]).sum() > rules.gross_limit * (1 + TOLERANCE) and not rules.shares:
            # A symbol that had no bar then has one now, so its old target counts. It could lead to no order.
            targets[[symbol in frozen or logged[symbol].is_overruled for symbol in books.bars.symbols]] = 0
        self._targets[row], self._targets[:row, absent] = targets, targets[absent]  # the engine looks back for these
        entries += books.decide(row, self._targets, decision.rebalance, frozen, self._last)
        orders, unbooked = self._log.orders(decision.id), []
        if BROKERS[self._settings.values["broker"]].is_outside:  # its fills are facts, even if their bar is withdrawn
            unbooked = [order for order in self._pending or () if order.filled]
        self._pending, self._last = unbooked + orders, decision
        return Decided(row, decision, logged, entries, orders)


def correcting_entries(time: str, cash_cents: float, held: Mapping[str, float], right: Checkpoint) -> list[LedgerEntry]:
    """What takes books with this cash and these holdings to the `right` ones."""
    prices, wanted = dict(zip(right.state.symbols, right.state.prices, strict=True)), right.holdings
    entries = [
        LedgerEntry(time, symbol, "correction", shares, prices.get(symbol, 0.0), reason=CORRECTED)
        for symbol in sorted(held.keys() | wanted.keys())
        if (shares := round(wanted.get(symbol, 0.0) - held.get(symbol, 0.0), 6))
    ]
    if cash := int(right.state.book["cash"] - cash_cents):
        entries.append(LedgerEntry(time, None, "correction", cash_cents=cash, reason=CORRECTED))
    return entries

"""This module has the engine do an account's history again, with the recorded decisions, on some edition of the bars.

An edition is the stored bars as they stood between two corrections. The trader rebuilds an account to correct its
books, and the audit does so to check them.
"""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.engine.state import AccountState
from bot.paper.books import Books, Settlement
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until, time_of
from bot.paper.store.rows import (
    CORRECTED,
    FLATTENED,
    NOT_A_MEMBER,
    Action,
    Checkpoint,
    Decision,
    LedgerEntry,
    Order,
    Target,
)
from data.bars import Bars
from strategies.constants import TOLERANCE
from strategies.contract import Strategy
from strategies.targets import Plan


class Settled(NamedTuple):
    """A step of a rebuild in which one bar was booked."""

    settlement: Settlement
    decision: Decision | None  # the last decision before this bar
    logged: Sequence[Order]  # that decision's orders as the log has them, if they were still pending


class Decided(NamedTuple):
    """A step of a rebuild in which a recorded decision was made again. `logged` are its orders as the log has them."""

    decision: Decision
    targets: Mapping[str, Target]
    entries: list[LedgerEntry]
    logged: Sequence[Order]


class Rebuild:
    """A replay of an account's recorded decisions on one edition (version) of the bars."""

    def __init__(self, log: AccountLog, bars: Bars, edition: int, start: Checkpoint | None) -> None:
        """Prepare to replay from the checkpoint `start`, which must still hold on these bars, or from the opening."""
        self._log = log
        self._bars = bars
        self._edition = edition
        closes = log.booked_equity(start.time if start else "", edition)
        self._settings_ids = {each.time: each.settings_id for _, each in closes}
        # This is the row of the last bar that the rebuild has settled.
        self.row = row_until(bars, start.time) if start else row_until(bars, log.opened()) - 1
        self._last = start.decision if start else None
        self._pending = log.pending_orders(start) if start and start.pending else None
        self._decisions = collections.deque(log.decisions(self._last, edition))
        self._corrections = [each for each in log.corrections() if each.edition <= edition]
        settings_id = start.settings.id if start else min(self._settings_ids.values())
        self._open_books(settings_id, start.state if start else None)

    def run(self, until: str, before_edition: int) -> Iterator[Settled | Decided]:
        """Settle each bar up to the time `until`, make each recorded decision again on its bar, and yield every step.

        Only the decisions that were first made on an edition before `before_edition` are made. A later call goes on
        from here.
        """
        end = row_until(self._bars, until)
        while True:
            while self._decisions and self._decisions[0].edition < before_edition:
                if min(self._row_of(self._decisions[0]), end) > self.row:
                    break
                yield self._decide(self._decisions.popleft())
            if self.row >= end:
                return
            yield self._settle()

    def use_settings(self, settings_id: int) -> None:
        """Carry the rebuilt account over to the recorded settings with this id, if they are newer than its own."""
        if settings_id > self._settings.id:
            self._open_books(settings_id, self.books.account.state(self.row))

    def checkpoint(self) -> Checkpoint:
        """Return the rebuilt account as it stands, in the form in which the log stores it."""
        time = time_of(self._bars, self.row)
        state = self.books.account.state(self.row)
        return Checkpoint(time, self._settings, self._last, self._pending is not None, state, self._edition)

    def _open_books(self, settings_id: int, state: AccountState | None) -> None:
        """Set up the engine's account under some recorded settings, from `state` or else as a new account.

        The recorded targets or requests are followed, so the strategy is not loaded, and a stand-in has its traits.
        """
        self._settings = self._log.settings_with(settings_id)
        record = self._settings.values
        settings = Settings.recorded(record, Path())
        traits = {name: record[name] for name in ("band", "buy_once", "short") if name in record}
        strategy = Strategy(record["strategy"], len, **traits)
        self.books = Books(strategy, settings, settings.traded(as_recorded(self._bars, record)), state)
        self._targets = np.full(self.books.bars.traded.shape, np.nan, order="F")

    def _row_of(self, decision: Decision) -> int:
        """Return the row on which to make a decision again: that of its own bar, or the one before if that is gone.

        The row is never later than one from which a later correction had the account go on.
        """
        later = (each.time for each in self._corrections if each.edition > decision.edition)
        return row_until(self._bars, min([decision.time, *later]))

    def _settle(self) -> Settled:
        """Book the next bar in the rebuilt account, under the settings that the account had on that bar."""
        self.use_settings(self._settings_ids.get(time_of(self._bars, self.row + 1), 0))
        self.row += 1
        logged = self._pending or []
        settled = self.books.settle(self.row, self._settings.id, self._last, self._pending, self._log.protective_orders)
        self._pending = settled.waiting
        return Settled(settled, self._last, logged)

    def _decide(self, decision: Decision) -> Decided:
        """Make a recorded decision again on the current row, from its logged targets or requests."""
        self.use_settings(decision.settings_id)
        books = self.books
        logged = self._log.targets(decision.id)
        recorded = [logged[symbol] for symbol in books.bars.symbols]
        frozen = {each.symbol: each.frozen for each in recorded if each.frozen}
        kept_out = {each.symbol for each in recorded if each.rule == FLATTENED}
        entries = books.act(self.row, self._actions_of(decision))
        requests = None
        if recorded[0].request is None:
            self._follow_targets(recorded, frozen.keys() | kept_out)
        else:  # For a step function, the engine reads who is a member in place of targets.
            self._targets[self.row] = [each.rule != NOT_A_MEMBER for each in recorded]
            requests = [each.request or {} for each in recorded]
        plan = Plan(self._targets, np.array([self.row] if decision.rebalance else [], np.int64))
        entries += books.decide(self.row, plan, frozen, kept_out, requests)
        orders = self._log.orders(decision.id)
        # An outside broker's fills are facts, and are still booked if their bar was withdrawn.
        unbooked = [order for order in self._pending or () if order.filled and books.broker.is_outside]
        self._pending = unbooked + orders
        self._last = decision
        return Decided(decision, logged, entries, orders)

    def _actions_of(self, decision: Decision) -> Sequence[Action]:
        """Return what users' commands did to the books just before a decision.

        The log's first format did not record that. There a decision applied its command, unless the one before had.
        """
        if decision.actions is not None:
            return decision.actions
        if self._last and self._last.command_id == decision.command_id:
            return []
        return [
            Action(each.word)
            for each in self._log.commands()
            if each.id == decision.command_id and each.word != "pause"
        ]

    def _follow_targets(self, recorded: Sequence[Target], overruled: Collection[str]) -> None:
        """Put a decision's recorded targets on the current row of the plan that the engine will read.

        `overruled` are the symbols whose targets were not followed, because they were frozen or flattened.
        """
        row = self.row
        rules = self.books.account.rules
        targets = np.array([each.target for each in recorded])
        absent = np.isnan(self.books.bars.traded.close[row])
        if np.abs(targets[~absent]).sum() > rules.gross_limit * (1 + TOLERANCE) and not rules.shares:
            # A symbol that had no bar then has one now, so its old target counts. It could lead to no order.
            targets[[each.symbol in overruled for each in recorded]] = 0
        self._targets[row] = targets
        self._targets[:row, absent] = targets[absent]  # for a symbol with no bar, the engine reads an earlier row


def correcting_entries(time: str, cash_cents: float, held: Mapping[str, float], right: Checkpoint) -> list[LedgerEntry]:
    """Return the ledger entries that bring this cash and these holdings to those of the checkpoint `right`."""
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

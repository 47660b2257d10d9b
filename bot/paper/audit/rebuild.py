"""An account's history done again by the engine, from the bars as first seen and the decisions as recorded."""

import collections
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bot.engine.state import AccountState
from bot.paper.books import Books
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_of
from bot.paper.store.rows import Decision, Equity, LedgerEntry, Order
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.targets import Plan, standing


@dataclass
class Period:
    """The time under one set of settings."""

    record: Mapping[str, Any]
    settings: Settings
    bars: Bars
    plan: Plan | None  # None if the strategy can no longer be run as it was

    @classmethod
    def of(cls, record: Mapping[str, Any], bars: Bars, folder: Path) -> "Period":
        settings = Settings.recorded(record, folder)
        bars, plan = settings.traded(as_recorded(bars, record)), None
        try:
            if settings.strategy.source == record["source"]:
                plan = settings.strategy.plan(bars)
        except InputError:
            plan = None
        return cls(record, settings, bars, plan)


@dataclass
class Rebuild:
    log: AccountLog
    periods: dict[int, Period]  # by the id of their settings
    entries: list[LedgerEntry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    _pending: list[Order] = field(default_factory=list)
    _last: Decision | None = None

    def run(self) -> None:
        state: AccountState | None = None
        for settings_id, steps in itertools.groupby(self._steps(), lambda step: step.settings_id):
            period = self.periods[settings_id]
            # The recorded targets are followed, so only the settings of the strategy are needed.
            record = period.record
            strategy = Strategy(record["strategy"], len, band=record["band"], buy_once=record.get("buy_once", False))
            books = Books(strategy, period.settings, period.bars, state)
            recorded = np.full(period.bars.traded.close.shape, np.nan, order="F")
            expected = None if period.plan is None else standing(period.plan.targets, period.bars)
            for step in steps:
                row = row_of(period.bars, step.time)
                if isinstance(step, Decision):
                    self._decide(books, row, step, recorded, expected)
                else:
                    self._settle(books, row, step.time)
            state = books.account.state(-1)

    def _steps(self) -> Iterator[Equity | Decision]:
        """Each settled bar, followed by its decisions."""
        by_time = collections.defaultdict(list)
        for decision in self.log.decisions():
            by_time[decision.time].append(decision)
        for close in self.log.equity():
            yield close
            yield from by_time[close.time]

    def _settle(self, books: Books, row: int, time: str) -> None:
        logged, settled = self._pending, books.settle(row, self._pending)
        pairs = zip(settled.outcomes, logged, strict=False)
        if any(ours._replace(detail=theirs.detail) != theirs for ours, theirs in pairs):
            self.faults.append(f"The outcomes of the orders due on {time} are not what its prices give.")
        self._pending = settled.waiting
        self.entries += settled.entries

    def _decide(self, books: Books, row: int, decision: Decision, recorded: Matrix, expected: Matrix | None) -> None:
        symbols, logged, last = books.bars.symbols, self.log.targets(decision.id), self._last
        targets = np.array([logged[symbol].target for symbol in symbols])
        if expected is not None and decision.command != "flatten":
            differs = ~np.isclose(expected[row], targets, 1e-6, 1e-9) & ~np.isnan(expected[row])
            if differs.any():
                j = int(differs.argmax())
                self.faults.append(
                    f"The target for {symbols[j]} on {decision.time} was {targets[j]:.6g}, "
                    f"but the strategy now gives {expected[row, j]:.6g} on the same bars."
                )
        absent = np.isnan(books.bars.traded.close[row])  # the engine looks back for these
        recorded[row], recorded[:row, absent] = targets, targets[absent]
        is_new_command = decision.command_id != (last.command_id if last else None)
        frozen = {symbol: each.frozen for symbol, each in logged.items() if each.frozen}
        again = last is not None and last.time == decision.time
        command = decision.command if is_new_command else None
        self.entries += books.decide(row, recorded, decision.rebalance, frozen, command, again)
        self._pending, self._last = self.log.orders(decision.id), decision
        made = {order.symbol: order.shares for order in books.orders(row, decision.due)}
        if made != {order.symbol: order.shares for order in self._pending}:
            self.faults.append(f"The orders of {decision.time} are not those that its targets lead to.")

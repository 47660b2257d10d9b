"""An account's history done again by the engine, from the bars as first seen and the decisions as recorded."""

import collections
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bot.paper.books import Books
from bot.paper.brokers.alpaca import Alpaca
from bot.paper.brokers.built_in import BuiltIn
from bot.paper.brokers.interface import Order
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.bars import row_of
from bot.paper.store.journal import Journal, Row
from bot.paper.trader import orders_of
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.targets import standing


@dataclass
class Period:
    """The time under one set of settings."""

    record: dict[str, Any]
    settings: Settings
    bars: Bars
    targets: Matrix | None  # None if the strategy can no longer be run as it was

    @classmethod
    def of(cls, journal: Journal, bars: Bars, text: str) -> "Period":
        record = json.loads(text)
        settings = Settings.recorded(record, journal.path.parent)
        bars, targets = settings.traded(as_recorded(bars, record)), None
        try:
            if settings.strategy.source == record["source"]:
                targets = settings.strategy.plan(bars).targets
        except InputError:
            targets = None
        return cls(record, settings, bars, targets)


@dataclass
class Reenactment:
    journal: Journal
    periods: dict[int, Period]  # by the id of their settings
    entries: list[dict[str, Any]] = field(default_factory=list)
    equity: list[int] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    _books: Books | None = None
    _pending: list[Order] = field(default_factory=list)

    def run(self, account: str) -> None:
        for settings, steps in itertools.groupby(self._steps(account), lambda step: step[0].settings_id):
            period = self.periods[settings]
            # The recorded targets are followed, so only the band is needed of the strategy.
            strategy = Strategy(period.record["strategy"], len, band=period.record["band"])
            state = self._books.state(-1) if self._books else None
            books = self._books = Books(strategy, period.bars, period.settings.rules, state)
            recorded = np.full(period.bars.traded.close.shape, np.nan, order="F")
            expected = None if period.targets is None else standing(period.targets, period.bars)
            for step, previous in steps:
                row = row_of(period.bars, step.time)
                if "equity_cents" in step._fields:
                    self._settle(books, period, row, step.time)
                else:
                    self._decide(books, row, step, previous, recorded, expected)
                self.entries += books.take_entries()

    def _steps(self, account: str) -> Iterator[tuple[Row, Row]]:
        """Each settled bar, followed by its decisions, each with the decision before it."""
        decisions = self.journal.rows(
            """SELECT d.*, c.command FROM decisions d LEFT JOIN commands c ON c.id = d.command_id
            WHERE d.account = :account ORDER BY d.id""",
            account=account,
        )
        by_time = collections.defaultdict(list)
        for previous, decision in itertools.pairwise([None, *decisions]):
            by_time[decision and decision.time].append((decision, previous))
        for day in self.journal.rows("SELECT * FROM equity WHERE account = :account ORDER BY time", account=account):
            yield day, None
            yield from by_time[day.time]

    def _settle(self, books: Books, period: Period, row: int, time: str) -> None:
        due = [order for order in self._pending if order.is_due(time)]
        if period.settings.broker == "alpaca":
            books.settle(row, Alpaca.fill, due)
        else:
            unfilled = [order._replace(**Order._field_defaults) for order in due]
            if books.settle(row, BuiltIn.fill, unfilled) != due:
                self.faults.append(f"The outcomes of the orders due on {time} are not what its prices give.")
        self._pending = [] if due else self._pending
        self.equity.append(int(books.account.equity[row]))

    def _decide(
        self, books: Books, row: int, decision: Row, previous: Row, recorded: Matrix, expected: Matrix | None
    ) -> None:
        symbols = books.bars.symbols
        rows = {
            each.symbol: each
            for each in self.journal.rows("SELECT * FROM targets WHERE decision_id = :id", id=decision.id)
        }
        targets = np.array([rows[symbol].target for symbol in symbols])
        if expected is not None and decision.command != "flatten":
            for j in np.flatnonzero(~np.isclose(expected[row], targets, 1e-6, 1e-9) & ~np.isnan(expected[row]))[:1]:
                self.faults.append(
                    f"The target for {symbols[j]} on {decision.time} was {targets[j]:.6g}, "
                    f"but the strategy now gives {expected[row, j]:.6g} on the same bars."
                )
        absent = np.isnan(books.bars.traded.close[row])  # the engine looks back for these
        recorded[row], recorded[:row, absent] = targets, targets[absent]
        command = decision.command if decision.command_id != (previous and previous.command_id) else None
        frozen = {symbol for symbol, each in rows.items() if each.frozen}
        books.decide(row, recorded, frozen, command, again=bool(previous) and previous.time == decision.time)
        self._pending = orders_of(self.journal, decision.id)
        made = {symbol: shares for symbol, shares in zip(symbols, books.positions["order"], strict=True) if shares}
        if made != {order.symbol: order.shares for order in self._pending}:
            self.faults.append(f"The orders of {decision.time} are not those that its targets lead to.")

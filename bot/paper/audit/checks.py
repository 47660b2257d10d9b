"""The audit checks that an account's books add up and follow from its decisions, and compares them with a backtest.

An edition is the stored bars as they stood between two corrections. Each decision is checked on the edition it saw.
"""

import collections
import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.engine.inputs.market import market_of
from bot.engine.kernel.codes import Reason, words
from bot.engine.result import Result, simulate
from bot.paper.audit.causes import REVISED, causes_of_difference
from bot.paper.audit.rebuild import Decided, Rebuild, Settled, correcting_entries
from bot.paper.planner import plan_since
from bot.paper.settings import VERSION, Settings, as_recorded
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive, row_of, row_until
from bot.paper.store.joins import OrderFill
from bot.paper.store.journal import Journal
from bot.paper.store.rows import (
    CORRECTED,
    FLATTENED,
    MOVES_SHARES,
    NO_OPINION,
    Checkpoint,
    Correction,
    Equity,
    Freeze,
    JsonMapping,
    LedgerEntry,
    Target,
)
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan, standing

MOST_FAULTS = 5  # One fault tends to cause many more, so only the first few are reported.

Opinions = Mapping[str, Matrix]  # a strategy's targets, or its signals by name, each `time × symbol`


@dataclass(frozen=True)
class Audit:
    """The result of auditing one account.

    A fault is something that cannot be right. A cause is a fair reason for the account to differ from a backtest.
    """

    equity: float
    backtest_equity: float | None  # with today's settings, on the corrected bars
    first_difference: str | None
    causes: dict[str, str]
    faults: list[str]
    corrections: list[str]  # each correction that changed the equity, with its reason


def audit(journal: Journal, only: str | None = None) -> dict[str, Audit]:
    """Audit every account in a copy of the trade log, or the one named `only`, and return the results by name.

    This goes through the editions (versions) of the bars in turn, as the accounts did, and builds each only once.
    """
    with journal.snapshot() as copy:
        archive = Archive(copy)
        audits = {}
        auditors = {
            log.name: _Auditor(log, saved, journal.path.parent)
            for log in copy.accounts(only)
            if (saved := log.checkpoint())
        }
        for edition in sorted({edition for auditor in auditors.values() for edition in auditor.stages}):
            bars = archive.as_of(edition)
            for name, auditor in auditors.items():
                if edition in auditor.stages:
                    auditor.check_stage(bars, edition)
                if edition == auditor.last_edition:
                    audits[name] = auditor.conclude(bars)
        return {name: audits[name] for name in auditors}


class _Stage(NamedTuple):
    """The part of an account's history in which one edition (version) of the bars was in force."""

    correction: Correction | None  # the correction that began the stage, unless it is the first
    end: str  # the time of the stage's last bar
    ledger: list[LedgerEntry]
    closes: list[Equity]


class _Auditor:
    """Audits one account: call `check_stage` for each of its `stages` in order, and then `conclude`."""

    def __init__(self, log: AccountLog, saved: Checkpoint, folder: Path) -> None:
        self._log = log
        self._saved = saved
        self._folder = folder
        self._corrections = log.corrections()
        self._handover = log.last_upgrade()  # the account as an earlier version of sinnbot left it
        self.stages = _stages(log, self._corrections, saved.time)
        self.last_edition = max(self.stages)
        self._faults: list[str] = []
        self._cash = 0  # in cents, as the ledger adds up so far
        self._lots = collections.Counter[str]()  # the holdings by the ledger so far, in millionths of a share
        self._snapshots: dict[str | None, Checkpoint] = {}
        self._closes: dict[str, Equity] = {}  # the rebuilt equity, by time
        self._starts = {each.start for each in self._corrections}  # the bars from which corrections began
        self._not_run = False  # whether some strategy could not be run again

    def check_stage(self, bars: Bars, edition: int) -> None:
        """Check what the account did while one edition (version) of the bars was in force, and note any faults.

        The ledger is always added up. The decisions are made again only where this version of sinnbot made them.
        """
        stage = self.stages[edition]
        handover = self._handover
        if self._saved.settings.version == VERSION:  # Another version's work can be added up, but not redone.
            if handover is None or handover.edition < edition:
                self._redo_stage(bars, edition, stage, None)
            elif handover.edition == edition:
                self._redo_stage(bars, edition, stage._replace(correction=None), handover)
        self._add_up(bars, stage.ledger, stage.closes)

    def conclude(self, bars: Bars) -> Audit:
        """Check the account's totals, compare it with a backtest on the newest `bars`, and return the result.

        This must be called after the last stage has been checked.
        """
        saved = self._saved
        bars = bars.head(row_until(bars, saved.time) + 1)
        closes = self._log.equity()
        fills = self._log.order_fills()
        self._check_totals(bars, closes, fills)
        causes = causes_of_difference(self._log, bars, closes, fills, self._corrections, self._not_run)
        backtest = differs = None
        settings, traded, plan = self._plan(saved.settings.values, bars)
        if plan is not None:
            result = simulate(settings.strategy, traded, settings.rules, row_of(bars, closes[0].time), plan)
            backtest = result.summary.final_equity
            differs = _first_difference(result, closes)
            if differs is None:
                causes = {name: text for name, text in causes.items() if name == REVISED}
            elif not causes:
                self._faults.append(f"From {differs} the books are not the backtest's, and nothing explains it.")
        corrections = [f"{each.at}: {each}, because {detail}." for each, _, detail in self._log.explained_corrections()]
        return Audit(saved.equity_cents / 100, backtest, differs, causes, self._faults[:MOST_FAULTS], corrections)

    def _redo_stage(self, bars: Bars, edition: int, stage: _Stage, handover: Checkpoint | None) -> None:
        """Rebuild one stage of the account, and note a fault wherever the log differs from the rebuild.

        The correction that began the stage is redone first, and then each bar and decision. If the stage includes an
        upgrade of sinnbot, the rebuild starts from `handover`, which is the account as the older version left it.
        """
        correction, end, ledger, _ = stage
        start = self._snapshots.get(correction.start) if correction else handover
        rebuild = Rebuild(self._log, bars, edition, start)
        entries = []
        expected: dict[int, Opinions] = {}  # by the id of the settings
        if correction:
            while self._closes and next(reversed(self._closes)) > (correction.start or ""):
                self._closes.popitem()
            for step in rebuild.run(correction.time, edition):
                self._remember_close(rebuild, step)
            entries += correcting_entries(correction.time, self._cash, self._holdings(), rebuild.checkpoint())
        for step in rebuild.run(end, edition + 1):
            self._remember_close(rebuild, step)
            if isinstance(step, Decided):
                if (settings_id := step.decision.settings_id) not in expected:
                    expected[settings_id] = self._opinions(settings_id, bars, rebuild.row)
                self._check_decision(rebuild, step, expected[settings_id])
                entries += step.entries
            else:
                self._check_outcomes(step, edition)
                entries += step.settlement.entries
        logged = [entry for entry in ledger if not entry.is_opening_deposit]
        if handover:  # The entries before these were booked by the other version.
            logged = logged[max(len(logged) - len(entries), 0) :]
        for ours, theirs in itertools.zip_longest(entries, logged):
            if ours != theirs:
                self._faults.append(f"From {(theirs or ours).time} the ledger is not what the orders lead to.")
                break

    def _remember_close(self, rebuild: Rebuild, step: Settled | Decided) -> None:
        """Keep a rebuilt bar's equity for the final check, and a snapshot if a later correction began there."""
        if isinstance(step, Settled):
            close = step.settlement.close
            self._closes[close.time] = close
            if close.time in self._starts:
                self._snapshots[close.time] = rebuild.checkpoint()

    def _check_outcomes(self, step: Settled, edition: int) -> None:
        """Note a fault if the orders that were due on a rebuilt bar did not end as the log says they did."""
        if step.decision and step.decision.edition == edition:  # Otherwise a correction has made the orders anew.
            pairs = zip(step.settlement.outcomes, step.logged, strict=False)
            if any(ours._replace(detail=theirs.detail) != theirs for ours, theirs in pairs):
                time = step.settlement.close.time
                self._faults.append(f"The outcomes of the orders due on {time} are not what its prices give.")

    def _opinions(self, settings_id: int, bars: Bars, since: int) -> Opinions:
        """Run the strategy of some recorded settings again, and return its targets or its signals by name.

        Each is `time × symbol`, and is right from row `since` on. The result is empty if the strategy can no longer be
        run.
        """
        _, traded, plan = self._plan(self._log.settings_with(settings_id).values, bars, since)
        if plan is None:
            return {}
        if not plan.signals:
            return {"target": standing(plan.targets, traded)}
        return {name: values.T for (name, _), values in zip(plan.signals.fields, plan.signals.arrays, strict=False)}

    def _check_decision(self, rebuild: Rebuild, step: Decided, expected: Opinions) -> None:
        """Note a fault if a decision's logged targets, signals or orders are not what a rerun gives.

        `expected` has the targets or the signals that the strategy gives now on the same bars.
        """
        decision = step.decision
        if rebuild.books.account.is_flattened:  # A flattened account's strategy was not run.
            expected = {}
        for name, values in expected.items():
            for symbol, right in zip(rebuild.books.bars.symbols, values[rebuild.row].tolist(), strict=True):
                target = step.targets[symbol]
                logged = target.target if target.request is None else target.figures.get(name, right)
                if abs(right - logged) > 1e-9 + 1e-6 * abs(right) and not _strategy_was_skipped(target):
                    self._faults.append(
                        f"The {name} for {symbol} on {decision.time} was {logged:.6g}, "
                        f"but the strategy now gives {right:.6g} on the same bars."
                    )
                    break
        made = sorted((order.symbol, order.shares) for order in rebuild.books.orders(rebuild.row, decision.due))
        if made != sorted((order.symbol, order.shares) for order in step.logged):
            self._faults.append(f"The orders of {decision.time} are not those that its targets lead to.")

    def _plan(self, record: JsonMapping, bars: Bars, since: int = 0) -> tuple[Settings, Bars, Plan | None]:
        """Return the settings in a record, the bars that they trade, and their strategy's plan from row `since` on.

        The plan is None if the strategy's code has changed since, or if it now fails.
        """
        settings = Settings.recorded(record, self._folder)
        traded = settings.traded(as_recorded(bars, record))
        plan = None
        with contextlib.suppress(InputError):
            if settings.strategy.source == record["source"]:
                plan = plan_since(settings.strategy, traded, since)
        self._not_run |= plan is None
        return settings, traded, plan

    def _add_up(self, bars: Bars, ledger: Sequence[LedgerEntry], closes: Sequence[Equity]) -> None:
        """Sum the ledger by plain arithmetic, and note a fault if a recorded close's cash or equity differs from it."""
        marks = market_of(bars).mark
        columns = {symbol: j for j, symbol in enumerate(bars.symbols)}
        waiting = collections.deque(ledger)
        wrong = []
        for close in closes:
            while waiting and _counts_towards(close, waiting[0]):
                self._book(waiting.popleft())
            prices = marks[:, row_until(bars, close.time)]
            worth = sum(round(shares * prices[columns[name]] * 100) for name, shares in self._holdings().items())
            if (close.cash_cents, close.equity_cents) != (self._cash, self._cash + worth):
                wrong.append(close.time)
        for entry in waiting:
            self._book(entry)
        if wrong:
            self._faults.append(f"The cash or the equity on record for {wrong[0]} is not what the ledger adds up to.")

    def _book(self, entry: LedgerEntry) -> None:
        """Add a ledger entry to the running cash and holdings, and note a fault if a fill's cash is not its cost."""
        self._cash += entry.cash_cents
        if entry.symbol and entry.kind in MOVES_SHARES:
            self._lots[entry.symbol] += round(entry.shares * 1e6)
        if entry.kind == "fill" and entry.cash_cents != -round(entry.shares * entry.price * 100) - entry.fee_cents:
            fault = f"The cash for the fill in {entry.symbol} on {entry.time} is not its shares times its price."
            self._faults.append(fault)

    def _holdings(self) -> dict[str, float]:
        """Return the shares held in each symbol, by the ledger entries that have been added up so far."""
        return {symbol: lots / 1e6 for symbol, lots in self._lots.items() if lots}

    def _check_totals(self, bars: Bars, closes: Sequence[Equity], fills: list[OrderFill]) -> None:
        """Note the faults that show only on the account as a whole, after all its stages have been added up.

        The broker is not called, so its books are judged by the comparison that the last decision made.
        """
        for fill in fills:
            if fill.is_premature:
                self._faults.insert(0, f"The fill in {fill.symbol} on {fill.time} is earlier than its order allows.")
        if (self._saved.state.book["cash"], self._saved.holdings) != (self._cash, self._holdings()):
            self._faults.append("The cash or the holdings that the daemon works from are not the sum of the ledger.")
        if len(closes) != (count := len(bars) - row_of(bars, closes[0].time)):
            self._faults.append(f"There is equity for {len(closes):,} of {count:,} bars.")
        if wrong := [close.time for close in closes if self._closes.get(close.time, close)[:3] != close[:3]]:
            self._faults.append(f"The corrected equity for {wrong[0]} is not what the decisions lead to.")
        self._faults += (f"As of the last decision, {why}." for why in self._log.mismatches().values())


def _stages(log: AccountLog, corrections: Sequence[Correction], end: str) -> dict[int, _Stage]:
    """Split an account's ledger and equity by the edition (version) of the bars under which each row was booked.

    `end` is the time of the account's last bar.
    """
    editions = [log.first_edition(), *(each.edition for each in corrections)]
    spans = zip(editions, [None, *corrections], [*(each.reached for each in corrections), end], strict=True)
    stages = {edition: _Stage(correction, last, [], []) for edition, correction, last in spans}
    # A row of any other edition is in no stage, and so shows as missing.
    for edition, entry in log.ledger():
        if edition in stages:
            stages[edition].ledger.append(entry)
    for edition, close in log.booked_equity():
        if edition in stages:
            stages[edition].closes.append(close)
    return stages


def _strategy_was_skipped(target: Target) -> bool:
    """Return whether a logged target may have come from a user's command, without the strategy being run."""
    return target.rule == FLATTENED or target.frozen == Freeze(NO_OPINION)


def _counts_towards(close: Equity, entry: LedgerEntry) -> bool:
    """Return whether a ledger entry was already a part of the equity that was recorded at a close.

    What a user's command moves is booked on a bar that has been valued already, and so counts only from the next.
    """
    if entry.reason == words(Reason.STATED):
        return entry.time < close.time
    return entry.time <= close.time or entry.reason == CORRECTED


def _first_difference(result: Result, closes: Sequence[Equity]) -> str | None:
    """Return the time of the first close at which the account's cash or equity is not the backtest's, or None."""
    moves = np.bincount(result.entries["row"] - result.first, result.entries["cash"], len(result.cents))
    backtest = zip(result.cents[0] + moves.cumsum(), result.cents, strict=True)
    for close, theirs in zip(closes, backtest, strict=False):
        if (close.cash_cents, close.equity_cents) != theirs:
            return close.time
    return None

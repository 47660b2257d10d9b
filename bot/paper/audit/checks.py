"""The audit: do the books add up, did the daemon do what it should have, and why is it not the backtest?"""

import collections
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bot.engine.inputs.market import market_of
from bot.engine.kernel.codes import Reason, words
from bot.engine.result import Result, simulate
from bot.paper.audit.delay import cost_of_delay
from bot.paper.audit.rebuild import Decided, Rebuild, Settled, correcting_entries
from bot.paper.brokers.registry import BROKERS
from bot.paper.feed.interface import STALE
from bot.paper.planner import plan_since
from bot.paper.settings import VERSION, Settings, as_recorded, differences
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive, row_of, row_until
from bot.paper.store.journal import Journal
from bot.paper.store.rows import (
    CORRECTED,
    FLATTENED,
    MOVES_SHARES,
    NO_OPINION,
    WITHDRAWN,
    Checkpoint,
    Correction,
    Decision,
    Equity,
    LedgerEntry,
    Order,
    Target,
)
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan, standing

REVISED, DELAY = "revised data", "delay"
MOST_FAULTS = 5


@dataclass(frozen=True)
class Audit:
    """Of one account. A fault is something that cannot be so; a cause is a fair reason to differ from a backtest."""

    equity: float
    backtest_equity: float | None  # with today's settings, on the corrected bars
    first_difference: str | None
    causes: dict[str, str]
    faults: list[str]
    corrections: list[str]  # each that changed the equity, with its reason


def audit(journal: Journal, only: str | None = None) -> dict[str, Audit]:
    """It goes through the editions of the bars in turn, as the accounts did."""
    with journal.snapshot() as copy:
        archive, folder, audits = Archive(copy), journal.path.parent, {}
        auditors = {
            log.name: _Auditor(log, saved, folder) for log in copy.accounts(only) if (saved := log.checkpoint())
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
    """An account's time under one edition."""

    correction: Correction | None  # that began it
    end: str  # its last bar
    ledger: list[LedgerEntry]
    closes: list[Equity]


class _Auditor:
    def __init__(self, log: AccountLog, saved: Checkpoint, folder: Path) -> None:
        self._log, self._saved, self._folder = log, saved, folder
        self._records = {each.id: each for each in log.settings()}
        self._corrections, self._handover = log.corrections(), log.last_upgrade()
        self.stages = _stages(log, self._corrections, saved.time)
        self.last_edition = max(self.stages)
        self._faults: list[str] = []
        self._cash = 0
        self._lots: collections.Counter[str] = collections.Counter()  # millionths of a share
        self._snapshots: dict[str | None, Checkpoint] = {}
        self._closes: dict[str, Equity] = {}  # as rebuilt
        self._starts = {each.start for each in self._corrections}
        self._not_run = False

    def check_stage(self, bars: Bars, edition: int) -> None:
        stage, handover = self.stages[edition], self._handover
        if self._saved.settings.version == VERSION:  # what another version did can be added up, but not done again
            if handover is None or handover.edition < edition:
                self._repeat(bars, edition, stage, None)
            elif handover.edition == edition:
                self._repeat(bars, edition, stage._replace(correction=None), handover)
        self._add_up(bars, stage.ledger, stage.closes)

    def conclude(self, bars: Bars) -> Audit:
        """After the last stage, with its bars."""
        log, saved = self._log, self._saved
        bars, closes = bars.head(row_until(bars, saved.time) + 1), log.equity()
        self._check_totals(bars, closes)
        self._check_the_broker()
        causes, backtest, differs = self._causes(bars, closes), None, None
        settings, traded, plan = self._plan(saved.settings.values, bars)
        if plan is not None:
            result = simulate(settings.strategy, traded, settings.rules, row_of(bars, closes[0].time), plan)
            backtest, differs = result.summary.final_equity, _first_difference(result, closes)
            if differs is None:
                causes = {name: text for name, text in causes.items() if name == REVISED}
            elif not causes:
                self._faults.append(f"From {differs} the books are not the backtest's, and nothing explains it.")
        corrections = [f"{each.at}: {each}, because {detail}." for each, _, detail in log.explained_corrections()]
        return Audit(saved.equity_cents / 100, backtest, differs, causes, self._faults[:MOST_FAULTS], corrections)

    def _repeat(self, bars: Bars, edition: int, stage: _Stage, handover: Checkpoint | None) -> None:
        """Do again all that was done under one edition: the correction that began it, and each step after."""
        correction, end, ledger, _ = stage
        start = self._snapshots.get(correction.start) if correction else handover
        rebuild, entries = Rebuild(self._log, bars, edition, start), []
        expected: dict[int, Mapping[str, Matrix]] = {}  # by settings, the strategy's targets or signals
        if correction:
            while self._closes and next(reversed(self._closes)) > (correction.start or ""):
                self._closes.popitem()
            for step in rebuild.run(correction.time, edition):
                self._keep(rebuild, step)
            entries += correcting_entries(correction.time, self._cash, self._holdings(), rebuild.checkpoint())
        for step in rebuild.run(end, edition + 1):
            self._keep(rebuild, step)
            if isinstance(step, Decided):
                if (settings_id := step.decision.settings_id) not in expected:
                    expected[settings_id] = self._opinions(settings_id, bars, step.row)
                self._check_decision(rebuild, step, expected[settings_id])
                entries += step.entries
            else:
                self._check_outcomes(step, edition)
                entries += step.settlement.entries
        logged = [entry for entry in ledger if not entry.is_opening_deposit]
        if handover:  # the earlier ones are the other version's
            logged = logged[max(len(logged) - len(entries), 0) :]
        for ours, theirs in itertools.zip_longest(entries, logged):
            if ours != theirs:
                self._faults.append(f"From {(theirs or ours).time} the ledger is not what the orders lead to.")
                break

    def _keep(self, rebuild: Rebuild, step: Settled | Decided) -> None:
        if isinstance(step, Settled):
            self._closes[step.close.time] = step.close
            if step.close.time in self._starts:
                self._snapshots[step.close.time] = rebuild.checkpoint()

    def _check_outcomes(self, step: Settled, edition: int) -> None:
        if step.decision and step.decision.edition == edition:  # or else a correction made its orders anew
            pairs = zip(step.settlement.outcomes, step.logged, strict=False)
            if any(ours._replace(detail=theirs.detail) != theirs for ours, theirs in pairs):
                time = step.close.time
                self._faults.append(f"The outcomes of the orders due on {time} are not what its prices give.")

    def _opinions(self, settings_id: int, bars: Bars, since: int) -> Mapping[str, Matrix]:
        """By name, each `time × symbol`, and right from row `since` on."""
        _, traded, plan = self._plan(self._records[settings_id].values, bars, since)
        if plan is None:
            return {}
        if not plan.signals:
            return {"target": standing(plan.targets, traded)}
        return {name: values.T for (name, _), values in zip(plan.signals.fields, plan.signals.arrays, strict=False)}

    def _check_decision(self, rebuild: Rebuild, step: Decided, expected: Mapping[str, Matrix]) -> None:
        decision = step.decision
        if rebuild.books.account.is_flattened:  # its strategy was not run
            expected = {}
        for name, values in expected.items():
            for symbol, right in zip(rebuild.books.bars.symbols, values[step.row].tolist(), strict=True):
                said = step.targets[symbol]
                logged = said.target if said.request is None else said.figures.get(name, right)
                if abs(right - logged) > 1e-9 + 1e-6 * abs(right) and not _was_unasked(said):
                    self._faults.append(
                        f"The {name} for {symbol} on {decision.time} was {logged:.6g}, "
                        f"but the strategy now gives {right:.6g} on the same bars."
                    )
                    break
        made = sorted((order.symbol, order.shares) for order in rebuild.books.orders(step.row, decision.due))
        if made != sorted((order.symbol, order.shares) for order in step.logged):
            self._faults.append(f"The orders of {decision.time} are not those that its targets lead to.")

    def _plan(self, record: Mapping[str, Any], bars: Bars, since: int = 0) -> tuple[Settings, Bars, Plan | None]:
        """With no plan if the strategy can no longer be run as it was."""
        settings = Settings.recorded(record, self._folder)
        traded, plan = settings.traded(as_recorded(bars, record)), None
        try:
            if settings.strategy.source == record["source"]:
                plan = plan_since(settings.strategy, traded, since)
        except InputError:
            plan = None
        self._not_run |= plan is None
        return settings, traded, plan

    def _add_up(self, bars: Bars, ledger: Sequence[LedgerEntry], closes: Sequence[Equity]) -> None:
        """Cash, holdings and equity from the ledger alone, by plain arithmetic."""
        marks, columns = market_of(bars).mark, {symbol: j for j, symbol in enumerate(bars.symbols)}
        waiting, wrong = collections.deque(ledger), []
        for close in closes:
            while waiting and _is_in(close, waiting[0]):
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
        self._cash += entry.cash_cents
        if entry.symbol and entry.kind in MOVES_SHARES:
            self._lots[entry.symbol] += round(entry.shares * 1e6)
        if entry.kind == "fill" and entry.cash_cents != -round(entry.shares * entry.price * 100) - entry.fee_cents:
            fault = f"The cash for the fill in {entry.symbol} on {entry.time} is not its shares times its price."
            self._faults.append(fault)

    def _holdings(self) -> dict[str, float]:
        return {symbol: lots / 1e6 for symbol, lots in self._lots.items() if lots}

    def _check_totals(self, bars: Bars, closes: Sequence[Equity]) -> None:
        for time, symbol in self._log.premature_fills():
            self._faults.insert(0, f"The fill in {symbol} on {time} is earlier than its order allows.")
        if (self._saved.state.book["cash"], self._saved.holdings) != (self._cash, self._holdings()):
            self._faults.append("The cash or the holdings that the daemon works from are not the sum of the ledger.")
        if len(closes) != (count := len(bars) - row_of(bars, closes[0].time)):
            self._faults.append(f"There is equity for {len(closes):,} of {count:,} bars.")
        if wrong := [close.time for close in closes if self._closes.get(close.time, close)[:3] != close[:3]]:
            self._faults.append(f"The corrected equity for {wrong[0]} is not what the decisions lead to.")

    def _check_the_broker(self) -> None:
        """By the last decision's comparison, since the audit calls nobody."""
        for why in self._log.mismatches().values():
            self._faults.append(f"As of the last decision, {why}.")

    def _causes(self, bars: Bars, closes: Sequence[Equity]) -> dict[str, str]:
        log, settings = self._log, list(self._records.values())
        decisions = log.decisions()
        changes: list[str] = []
        with_upgrades: list[str] = []  # mostly new defaults, and not the user's doing
        for old, new in itertools.pairwise(settings):
            (changes if old.version == new.version else with_upgrades).extend(differences(old.values, new.values))
        if self._not_run:
            changes.append("the strategy's file has changed or fails, so it was not run again")
        held_back = [f"{time} in {symbol}" for time, symbol in log.times_frozen(STALE)]
        found = {
            REVISED: _counted(
                "Times that past bars or members changed", [f"at {each.at}" for each in self._corrections]
            ),
            "downtime": _counted("Bars with no decision in time for the next open", _undecided_bars(closes, decisions)),
            "changed settings": f"{'; '.join(changes)}." if changes else "",
            STALE: _counted("Times that a symbol was held back", held_back),
            "commands": _counted("Commands", [f"{command} at {command.at}" for command in log.commands()]),
        }
        if bars.intraday and any(decision.due for decision in decisions):  # it follows the clock
            unattended = [
                bars.label(row_of(bars, time)) for time in _unattended_bars(closes, decisions, log.busy_decisions())
            ]
            found["downtime"] = _counted("Bars with no decision", unattended)
            found[DELAY] = cost_of_delay(log, bars)
        if others := sorted({each.version for each in settings} - {VERSION}):
            found["upgrade"] = (
                f"Some decisions were made by sinnbot {', '.join(others)}, whose strategies and costs differ from "
                f"those of {VERSION}. Their books were added up, but they were not made again."
            )
            if with_upgrades:
                found["upgrade"] += f" With it came: {'; '.join(with_upgrades)}."
        if BROKERS[settings[0].values["broker"]].is_outside:
            orders = log.all_orders()
            cut = sum(order.detail == words(Reason.NOT_ENOUGH_CASH) for order in orders)
            short = sum(map(_was_filled_short, orders))
            found["the broker's fills"] = (
                f"They cost {log.cost_against_the_open():.1f} bp against the official open. "
                f"Orders cut for want of cash: {cut:,}. Orders that it filled short of what was sent: {short:,}."
            )
        return {name: text for name, text in found.items() if text}


def _stages(log: AccountLog, corrections: Sequence[Correction], end: str) -> dict[int, _Stage]:
    """By edition."""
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


def _undecided_bars(closes: Sequence[Equity], decisions: Sequence[Decision]) -> list[str]:
    """The times of the bars that had no decision in time for the next open."""
    following = dict(itertools.pairwise(close.time for close in closes))
    in_time = {each.time for each in decisions if (each.due or "") <= following.get(each.time, "")}
    return [time for time in following if time not in in_time]


def _unattended_bars(closes: Sequence[Equity], decisions: Sequence[Decision], busy: set[int]) -> list[str]:
    """The times of the bars that had no decision, though no order or request was waiting for a later bar.

    `busy` has the ids of the decisions that made an order or a request.
    """
    decided = {each.time for each in decisions}
    awaited = {each.time: each.due for each in decisions if each.due and each.id in busy}
    unattended = []
    covered_until = ""
    for close in closes:
        covered_until = max(covered_until, awaited.get(close.time, ""))
        if close.time >= max(covered_until, decisions[0].time) and close.time not in decided:
            unattended.append(close.time)
    return unattended


def _was_filled_short(order: Order) -> bool:
    """An order whose price never came, or that was taken back, is not short."""
    has_ended = not order.is_open and order.status != WITHDRAWN
    return bool(has_ended and order.left and (order.filled or order.type in ("market", "at close")))


def _was_unasked(said: Target) -> bool:
    """Whether a command may have had the say, without the strategy being run."""
    return said.rule == FLATTENED or said.frozen == NO_OPINION


def _is_in(close: Equity, entry: LedgerEntry) -> bool:
    """What a command moves is booked on a bar that has been valued already."""
    if entry.reason == words(Reason.STATED):
        return entry.time < close.time
    return entry.time <= close.time or entry.reason == CORRECTED


def _first_difference(result: Result, closes: Sequence[Equity]) -> str | None:
    moves = np.bincount(result.entries["row"] - result.first, result.entries["cash"], len(result.cents))
    backtest = zip(result.cents[0] + moves.cumsum(), result.cents, strict=True)
    for close, theirs in zip(closes, backtest, strict=False):
        if (close.cash_cents, close.equity_cents) != theirs:
            return close.time
    return None


def _counted(what: str, occasions: Sequence[str]) -> str:
    return f"{what}: {len(occasions):,}, first {occasions[0]}." if occasions else ""

"""This module runs the look-ahead check: it removes or alters later bars, and demands the same earlier decisions.

One "probe" does both after one row.
"""

import contextlib
import io
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.constants import TOLERANCE
from strategies.contract import Strategy
from strategies.eligibility import Mask
from strategies.look_ahead.perturbation import with_altered_future, without_future
from strategies.stepping.signals import Signals
from strategies.targets import Plan, first_target_row

MIN_PROBES = 4  # this many probes are made even if the time is up
# The short check before a run makes this many probes. A time limit would let more leaks through on a busy machine.
QUICK_PROBES = 12


@dataclass(frozen=True)
class TargetLeak:
    """Evidence of look-ahead: the first target that changed when only later bars did."""

    time: str
    symbol: str
    target: float  # with the real bars
    other: float  # with the changed bars
    when: str  # how the bars were changed, such as "the bars after 2004-08-19 are removed"

    def __str__(self) -> str:
        return (
            f"its target for {self.symbol} on {self.time} is {self.target:.6g}, but {self.other:.6g} when {self.when}"
        )


@dataclass(frozen=True)
class RebalanceLeak:
    """Evidence of look-ahead: the first rebalance that appeared or disappeared when only later bars changed."""

    time: str
    rebalances: bool  # whether the strategy rebalances at that time with the real bars
    when: str  # how the bars were changed

    def __str__(self) -> str:
        if self.rebalances:
            return f"it rebalances on {self.time}, but not when {self.when}"
        return f"it does not rebalance on {self.time}, but does when {self.when}"


@dataclass(frozen=True)
class SignalLeak:
    """Evidence of look-ahead in a per-bar strategy: the first input of its step that changed with later bars."""

    signal: str
    time: str | None  # None if the signal is a single number, which is the same on every bar
    symbol: str | None
    value: float | None  # with the real bars. None if the change is not a number, and `signal` describes it in words
    other: float | None  # with the changed bars
    when: str  # how the bars were changed

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.signal} changes when {self.when}"
        place = f" for {self.symbol} on {self.time}" if self.time else ""
        return f"its signal {self.signal}{place} is {self.value:.6g}, but {self.other:.6g} when {self.when}"


AnyLeak = TargetLeak | RebalanceLeak | SignalLeak


@dataclass(frozen=True)
class LookAheadResult:
    """What the look-ahead check found. `sinnbot check --json` prints these fields, and those of the leak."""

    leak: AnyLeak | None
    probed: int  # the number of rows after which the future was removed and altered
    rows: int  # the number of rows that could have been probed
    repeatable: bool = True  # False if two runs on the very same bars differed; `leak` then says where


def look_ahead(
    strategy: Strategy,
    bars: Bars,
    *,
    seconds: float = math.inf,
    most: int | None = None,
    before_each: Callable[[], object] = lambda: None,
) -> LookAheadResult:
    """Check whether a strategy's decisions depend on later bars, and return the first leak that is found, if any.

    The strategy is first run twice on the same bars, to see that it is repeatable. Then rows are probed, the likeliest
    first, until all are done, `most` are done, or `seconds` have passed. `before_each` is called before each run of the
    strategy.
    """
    deadline = time.monotonic() + seconds

    def run(given: Bars, reload: bool = False) -> Plan:
        """Return the strategy's plan for these bars, and discard what it prints. With `reload`, run its file anew."""
        before_each()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            # Without a reload, a file that caches its first answer in a global would always agree with that answer.
            current = replace(strategy, function=strategy.reload()) if reload and strategy.reload else strategy
            return current.plan(given)

    plan = run(bars)
    plan = plan._replace(targets=plan.targets.copy("F"))  # the strategy may write to its array again
    if leak := _find_leak(plan, run(bars), bars, len(bars), "it is run again on the same bars"):
        return LookAheadResult(leak, 0, len(bars) - 1, repeatable=False)
    rng = np.random.default_rng(0)
    probed = 0
    for tried, row in enumerate(itertools.islice(_rows_to_probe(plan, bars, rng), most)):
        if tried >= MIN_PROBES and time.monotonic() > deadline:
            break
        answered = False  # a probe counts only if the strategy ran on a history shorter than the real one
        futures = {"removed": without_future(bars, row), "altered": with_altered_future(bars, row, tried, rng)}
        for how, changed in futures.items():
            try:
                other = run(changed, reload=how == "altered" and tried < MIN_PROBES)
            except InputError:  # the strategy may refuse so short a history, which proves nothing either way
                continue
            answered |= len(changed) < len(bars)
            if leak := _find_leak(plan, other, bars, row + 1, f"the bars after {bars.label(row)} are {how}"):
                return LookAheadResult(leak, probed + 1, len(bars) - 1)
        probed += answered
    return LookAheadResult(None, probed, len(bars) - 1)


def _find_leak(plan: Plan, other: Plan, bars: Bars, rows: int, when: str) -> AnyLeak | None:
    """Return the first difference between two plans within their first `rows` rows, or None if they agree there.

    `plan` was made from the real `bars`, and `other` from bars that were changed as the text `when` says.
    """
    if plan.signals and other.signals:
        return _find_signal_leak(plan.signals, other.signals, bars, rows, when)
    if leak := _find_target_leak(plan.targets, other.targets, bars, rows, when):
        return leak
    differing = np.setxor1d(plan.rebalance_rows, other.rebalance_rows)
    if len(differing) and differing[0] < rows:
        return RebalanceLeak(bars.label(differing[0]), differing[0] in plan.rebalance_rows, when)
    return None


def _find_signal_leak(signals: Signals, changed: Signals, bars: Bars, rows: int, when: str) -> SignalLeak | None:
    """Return the first difference, within the first `rows` rows, between what two runs give a per-bar step to read.

    A step sees one bar at a time, so it can learn the future only through its signals and through the globals and
    closure variables that it uses. `changed` comes from bars that were changed as the text `when` says.
    """
    if signals.fields != changed.fields:
        return SignalLeak("which signals it has", None, None, None, None, when)
    if dependency := signals.fingerprint.first_change(changed.fingerprint):
        advice = "which the step takes from outside its arguments and should get from per_bar by name"
        return SignalLeak(f"{dependency.name}, {advice},", None, None, None, None, when)
    names = [name for name, _ in signals.fields]
    for name, values, others in zip(names, signals.arrays, changed.arrays, strict=False):
        if leak := _find_target_leak(values.T, others.T, bars, rows, when):
            return SignalLeak(name, leak.time, leak.symbol, leak.target, leak.other, when)
    for name, value, other in zip(names[len(signals.arrays) :], signals.numbers, changed.numbers, strict=True):
        if not np.isclose(value, other, rtol=TOLERANCE, atol=0, equal_nan=True):
            return SignalLeak(name, None, None, value, other, when)
    return None


def _find_target_leak(targets: Matrix, other: Matrix, bars: Bars, rows: int, when: str) -> TargetLeak | None:
    """Return the first target that changed when only later bars were changed, which proves look-ahead, or None.

    `targets` and `other` are `time × symbol` arrays from the true and the changed bars, and their first `rows` rows are
    compared. Rounding errors are ignored, and so are cells where the symbol has no bar. `when` says how the bars were
    changed.
    """
    targets = targets[:rows]
    other = other[:rows]
    unequal = (targets != other) & ~(np.isnan(targets) & np.isnan(other))
    if not unequal.any():
        return None
    unequal &= ~np.isnan(bars.traded.close[:rows])
    unequal[unequal] = ~np.isclose(targets[unequal], other[unequal], rtol=TOLERANCE, atol=1e-14)
    if not unequal.any():
        return None
    row, column = divmod(int(unequal.argmax()), len(bars.symbols))
    return TargetLeak(bars.label(row), bars.symbols[column], targets.item(row, column), other.item(row, column), when)


def _rows_to_probe(plan: Plan, bars: Bars, rng: np.random.Generator) -> Iterator[int]:
    """Yield every row but the last, once each, in the order in which the look-ahead check should probe them.

    The kinds of row on which a leak tends to show take turns. The rows of the strategy's warm-up come last.
    """
    last = len(bars) - 1
    has_changed, next_move, before_gap_ends = _target_changes_and_gaps(plan, bars)
    moved = np.flatnonzero(next_move)
    before_large_moves = moved[np.argsort(-next_move[moved])]
    before_news = np.zeros(last, bool)
    for name in filter(bars.series.was_read, bars.series):
        before_news |= bars.series.arrivals(name)[1:].any(axis=1)
    before_member_changes = (bars.members[:-1] != bars.members[1:]).any(axis=1)
    event_rows = bars.traded.events.row
    years = bars.times.year
    ready = min(first_target_row(plan.targets, bars), last)
    kinds = (
        np.flatnonzero(has_changed),
        np.flatnonzero(np.diff(years[ready:])) + ready,  # the last row of a year, after which the network is refitted
        np.unique(event_rows[event_rows > 0]) - 1,  # the row before a split or a dividend
        np.flatnonzero(before_gap_ends),
        np.flatnonzero(before_member_changes),
        np.flatnonzero(before_news[ready:]) + ready,  # the row before a series has a new value or event
        plan.rebalance_rows[plan.rebalance_rows < last],
        np.flatnonzero(has_changed),  # changes of target get two turns in each round
        np.arange(ready, last),
    )
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(before_large_moves, *map(rng.permutation, kinds)))
    seen: set[int | None] = {None}  # zip_longest pads the shorter kinds with None
    for row in itertools.chain(in_turn, reversed(range(ready))):
        if row not in seen:
            seen.add(row)
            yield int(row)


def _target_changes_and_gaps(plan: Plan, bars: Bars) -> tuple[Mask, Matrix, Mask]:
    """Return three arrays that say which rows are worth probing for look-ahead, with a value for each row but the last.

    The first is true where a target, or a per-bar strategy's signal, differs from the row before. The second is the
    largest absolute return to the next row among the symbols that changed so. The third is true where a symbol has no
    bar but has one on the next row.
    """
    rows = len(bars) - 1
    has_changed = np.zeros(rows, bool)
    next_move = np.zeros(rows)
    before_gap_ends = np.zeros(rows, bool)
    for columns, group in bars.in_groups():
        decisions = np.nan_to_num(plan.signals.arrays[:, columns] if plan.signals else plan.targets.T[None, columns])
        close = group.close[:-1]
        next_close = group.close[1:]
        differs = np.zeros(close.shape, bool)
        differs[1:] = (decisions[:, :, 1:-1] != decisions[:, :, :-2]).any(axis=0).T
        has_changed |= differs.any(axis=1)
        next_move = np.fmax(next_move, np.fmax.reduce(np.abs(next_close / close - 1) * differs, axis=1))
        before_gap_ends |= (np.isnan(close) & ~np.isnan(next_close)).any(axis=1)
    return has_changed, next_move, before_gap_ends

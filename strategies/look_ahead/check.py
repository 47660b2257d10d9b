"""The look-ahead check: cut or alter the future, and demand the same past."""

import contextlib
import io
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.constants import TOLERANCE
from strategies.contract import Strategy
from strategies.look_ahead.futures import altered, removed
from strategies.stepping.signals import Signals
from strategies.targets import Plan, first_opinion

LEAST_PROBES = 4
QUICK_PROBES = 12  # before a run. A count and not a time, so that a busy machine lets no more through


@dataclass(frozen=True)
class Leak:
    """The first target that changed when only later bars did."""

    time: str
    symbol: str
    target: float
    other: float
    when: str

    def __str__(self) -> str:
        return (
            f"its target for {self.symbol} on {self.time} is {self.target:.6g}, but {self.other:.6g} when {self.when}"
        )


@dataclass(frozen=True)
class RebalanceLeak:
    """The first rebalance that came or went when only later bars changed."""

    time: str
    rebalances: bool
    when: str

    def __str__(self) -> str:
        if self.rebalances:
            return f"it rebalances on {self.time}, but not when {self.when}"
        return f"it does not rebalance on {self.time}, but does when {self.when}"


@dataclass(frozen=True)
class SignalLeak:
    """The first value that a step function sees differently when only later bars changed."""

    signal: str
    time: str | None  # None for a number, which is the same on every bar
    symbol: str | None
    value: float | None
    other: float | None
    when: str

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.signal} changes when {self.when}"
        place = f" for {self.symbol} on {self.time}" if self.time else ""
        return f"its signal {self.signal}{place} is {self.value:.6g}, but {self.other:.6g} when {self.when}"


@dataclass(frozen=True)
class Check:
    leak: Leak | RebalanceLeak | SignalLeak | None
    probed: int  # the rows after which the future was cut and altered
    rows: int  # the rows there were to probe
    repeatable: bool = True


def look_ahead(
    strategy: Strategy,
    bars: Bars,
    *,
    seconds: float = math.inf,
    most: int | None = None,
    before_each: Callable[[], object] = lambda: None,
) -> Check:
    """Probe the most telling rows first, until all are done, `most` are, or the time is up."""
    deadline = time.monotonic() + seconds

    def ask(shown: Bars, afresh: bool = False) -> Plan:
        before_each()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            # A file that remembers its first answer would otherwise always agree with it.
            asked = replace(strategy, function=strategy.reload()) if afresh and strategy.reload else strategy
            return asked.plan(shown)

    plan = ask(bars)
    plan = plan._replace(targets=plan.targets.copy("F"))  # the strategy may write to its array again
    if leak := _difference(plan, ask(bars), bars, len(bars), "it is run again on the same bars"):
        return Check(leak, 0, len(bars) - 1, repeatable=False)
    rng = np.random.default_rng(0)
    probed = 0
    for tried, row in enumerate(itertools.islice(_rows_to_probe(plan, bars, rng), most)):
        if tried >= LEAST_PROBES and time.monotonic() > deadline:
            break
        answered = False
        for changed, how in ((removed(bars, row), "removed"), (altered(bars, row, tried, rng), "altered")):
            try:
                other = ask(changed, afresh=how == "altered" and tried < LEAST_PROBES)
            except InputError:  # it may refuse so short a history, which shows nothing either way
                continue
            answered |= len(changed) < len(bars)
            if leak := _difference(plan, other, bars, row + 1, f"the bars after {bars.label(row)} are {how}"):
                return Check(leak, probed + 1, len(bars) - 1)
        probed += answered
    return Check(None, probed, len(bars) - 1)


def _difference(plan: Plan, other: Plan, bars: Bars, rows: int, when: str) -> Leak | RebalanceLeak | SignalLeak | None:
    if plan.signals and other.signals:
        return _signal_difference(plan.signals, other.signals, bars, rows, when)
    if leak := _target_difference(plan.targets, other.targets, bars, rows, when):
        return leak
    differing = np.setxor1d(plan.rebalance_rows, other.rebalance_rows)
    if len(differing) and differing[0] < rows:
        return RebalanceLeak(bars.label(differing[0]), differing[0] in plan.rebalance_rows, when)
    return None


def _signal_difference(ours: Signals, theirs: Signals, bars: Bars, rows: int, when: str) -> SignalLeak | None:
    """A step sees one bar at a time, so it can know the future only through what it is given."""
    if ours.fields != theirs.fields:
        return SignalLeak("which signals it has", None, None, None, None, when)
    if taken := ours.fingerprint.first_change(theirs.fingerprint):
        what = f"{taken.name}, which the step takes from outside its arguments and should get from per_bar by name,"
        return SignalLeak(what, None, None, None, None, when)
    names = [name for name, _ in ours.fields]
    for name, values, others in zip(names, ours.arrays, theirs.arrays, strict=False):
        if leak := _target_difference(values.T, others.T, bars, rows, when):
            return SignalLeak(name, leak.time, leak.symbol, leak.target, leak.other, when)
    for name, value, other in zip(names[len(ours.arrays) :], ours.numbers, theirs.numbers, strict=True):
        if not np.isclose(value, other, rtol=TOLERANCE, atol=0, equal_nan=True):
            return SignalLeak(name, None, None, value, other, when)
    return None


def _target_difference(targets: Matrix, other: Matrix, bars: Bars, rows: int, when: str) -> Leak | None:
    ours, theirs = targets[:rows], other[:rows]
    unequal = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if not unequal.any():
        return None
    row, symbol = np.nonzero(unequal)
    real = ~np.isclose(ours[row, symbol], theirs[row, symbol], rtol=TOLERANCE, atol=1e-14)
    differing = np.flatnonzero(real & ~np.isnan(bars.traded.close[row, symbol]))
    if not len(differing):
        return None
    cell = row[differing[0]], symbol[differing[0]]
    return Leak(bars.label(cell[0]), bars.symbols[cell[1]], float(ours[cell]), float(theirs[cell]), when)


def _rows_to_probe(plan: Plan, bars: Bars, rng: np.random.Generator) -> Iterator[int]:
    """Every row but the last, taking turns between the kinds of row on which a leak tends to show."""
    targets = plan.targets
    changed, move, gaps = np.zeros(len(bars) - 1, bool), np.zeros(len(bars) - 1), np.zeros(len(bars) - 1, bool)
    for columns, group in bars.in_groups():
        given = plan.signals.arrays[:, columns] if plan.signals else targets.T[None, columns]
        known, close = np.nan_to_num(given), group.close
        differs = np.zeros(close[1:].shape, bool)
        differs[1:] = (known[:, :, 1:-1] != known[:, :, :-2]).any(axis=0).T
        changed |= differs.any(axis=1)
        move = np.fmax(move, np.fmax.reduce(np.abs(close[1:] / close[:-1] - 1) * differs, axis=1))
        gaps |= (np.isnan(close[:-1]) & ~np.isnan(close[1:])).any(axis=1)  # the last row before a symbol's bars resume
    events = bars.traded.events.row
    reshuffles = bars.members[:-1] != bars.members[1:]  # the last row before a symbol joins or leaves
    news = np.zeros(len(bars) - 1, bool)  # the last row before a series has a new value or event
    for name in filter(bars.series.was_read, bars.series):
        news |= bars.series.arrivals(name)[1:].any(axis=1)
    months = bars.times.to_numpy().astype("datetime64[M]").view(np.int64)
    ready = min(first_opinion(targets, bars), len(bars) - 1)

    def largest(scores: Matrix) -> NDArray[np.intp]:
        rows = np.flatnonzero(scores)
        return rows[np.argsort(-scores[rows])]

    kinds = (
        largest(move),  # a target that changed just before a large move
        rng.permutation(np.flatnonzero(changed)),
        rng.permutation(np.flatnonzero(np.diff(months[ready:] // 12)) + ready),  # the eve of a refit
        rng.permutation(np.unique(events[events > 0]) - 1),
        rng.permutation(np.flatnonzero(gaps)),
        rng.permutation(np.flatnonzero(reshuffles.any(axis=1))),
        rng.permutation(np.flatnonzero(news[ready:]) + ready),
        rng.permutation(plan.rebalance_rows[plan.rebalance_rows < len(bars) - 1]),
        rng.permutation(np.flatnonzero(changed)),
        rng.permutation(np.arange(ready, len(bars) - 1)),
    )
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*kinds))
    seen: set[int | None] = {None}
    for row in itertools.chain(in_turn, range(ready - 1, -1, -1)):
        if row not in seen:
            seen.add(row)
            yield int(row)

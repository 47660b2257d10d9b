"""Gets a run ready: gathers its bars and benchmark, and checks that it fits in memory and does not look ahead."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bot.engine.account import MOST_GUESSED_ENTRIES
from bot.engine.inputs.rates import name_rates
from bot.engine.kernel.records import Entry
from bot.research.benchmark import Benchmark, BenchmarkSource
from bot.research.caveats import is_neural
from data.bars import Bars, WatchSources
from data.members import MembersSource
from data.options import Options
from data.readers.deposits import as_text
from data.readers.series import SeriesSources
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.fingerprint import fingerprint
from strategies.look_ahead.check import QUICK_PROBES, look_ahead
from strategies.weights import UNCHECKED, FixedWeights

# Bytes for each symbol on each row, beside the bars themselves, from the peaks of runs on 6,700 symbols.
ENGINE_BYTES = 24
STRATEGY_BYTES = 10
FORECAST_BYTES = 36

# For each `Bars`, the fingerprints of the functions and parameters that passed the look-ahead check on them.
_passed: WeakKeyDictionary[Bars, set[tuple[str, str]]] = WeakKeyDictionary()


class RunInputs(NamedTuple):
    """What a backtest, a comparison and a sweep all start from, apart from their strategies."""

    bars: Bars
    first: int | None  # the row on which accounts open, if the user chose one
    rules: Mapping[str, Any]  # only those that the user set, with each file of rates replaced by its series' name
    benchmark: Benchmark | None


def prepare(
    bars: Bars,
    start: Any,
    end: Any,
    members: MembersSource | None,
    series: SeriesSources | None,
    watch: WatchSources | None,
    benchmark: BenchmarkSource | None,
    rules: Mapping[str, Any],
) -> RunInputs:
    """Turn the keywords that `backtest`, `compare` and `sweep` share into their inputs.

    Files that they name are read here.
    """
    if misplaced := rules.keys() & Options().keywords().keys():
        raise InputError(f"{min(misplaced)} says how files are read. Pass it to data.load, and not to the run.")
    rules, series = name_rates(rules, series, getattr(bars, "series", ()))
    bars, first = span(bars, start, end, members, series or None, watch)
    if rules.get("deposits") is not None:
        rules = {**rules, "deposits": as_text(rules["deposits"], Options(**bars.spelling)) or None}
    return RunInputs(bars, first, rules, None if benchmark is None else Benchmark.of(benchmark, bars, first))


def require_memory(bars: Bars, strategies: Collection[Strategy], job: str) -> None:
    """Refuse to start a job whose estimated memory is more than is free. `job` names it in the error."""
    each_cell = ENGINE_BYTES + STRATEGY_BYTES * len(strategies) + FORECAST_BYTES * any(map(is_neural, strategies))
    rows, symbols = bars.traded.shape
    ledger = min(rows * symbols, MOST_GUESSED_ENTRIES) * Entry.dtype.itemsize
    memory.require(rows * symbols * each_cell + ledger, f"{job} on {symbols:,} symbols and {rows:,} rows")


def span(
    bars: Bars,
    start: Any,
    end: Any,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
) -> tuple[Bars, int | None]:
    """Return the bars up to `end` with their members, series and watched symbols, and the row of any `start`."""
    if not isinstance(bars, Bars):
        raise InputError(f"Expected Bars, not a {type(bars).__name__}: use data.load or data.Bars.from_frames.")
    if watch is not None:
        bars = bars.with_watched(watch)
    if series is not None:
        bars = bars.with_series(series)
    if members is not None:
        bars = bars.with_members(members)
    bars = bars.until(end)
    return bars, None if start is None else bars.row_from(start)


def refuse_look_ahead(strategy: Strategy, bars: Bars) -> None:
    """Raise an error if a user's strategy uses later bars. This is the quick form of `sinnbot check`.

    A strategy that has passed on these bars is not checked again until its code, its data or its parameters change.
    """
    if strategy.built_in:
        return
    if isinstance(strategy.function, FixedWeights):
        warnings.warn(UNCHECKED, stacklevel=3)
        return
    code = fingerprint(strategy.function)
    parameters = fingerprint(dict(strategy.parameters))
    key = code.digest, parameters.digest
    if key in _passed.get(bars, ()):
        return
    check = look_ahead(strategy, bars, most=QUICK_PROBES)
    if check.leak and check.repeatable:
        raise InputError(f"{strategy.name} looks ahead: {check.leak}. Its results would be false, so none are given.")
    # A function passed from Python may be a fixed array or a random draw. A file must also work in the daemon.
    if strategy.source and check.leak:
        raise InputError(f"{strategy.name} is not repeatable: {check.leak}. Seed its random numbers.")
    if check.rows and not check.probed:
        why = "is not repeatable" if check.leak else "fails on every shorter history"
        unchecked = f"{strategy.name} {why}, so it cannot be checked for look-ahead."
        if strategy.source:
            raise InputError(unchecked)
        warnings.warn(f"{unchecked} Compute its targets from the bars it is given.", stacklevel=3)
    if code.is_complete and parameters.is_complete:
        _passed.setdefault(bars, set()).add(key)

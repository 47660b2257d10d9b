"""A backtest as users run it: checked for look-ahead first, and counted in the trial log after."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bot.engine.rates import name_rates
from bot.engine.result import Result, simulate
from bot.engine.rules import Rules
from bot.research.benchmark import Benchmark, BenchmarkSource
from bot.research.caveats import is_neural, survivorship_note, tuning_note
from bot.research.head_to_head import HeadToHead
from bot.research.significance import trials
from data.bars import Bars, WatchSources
from data.members import MembersSource
from data.series.reading import SeriesSources
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.loading import StrategyLike, find
from strategies.look_ahead import QUICK_PROBES, look_ahead
from strategies.weights import UNCHECKED, FixedWeights

# Bytes for each symbol on each row, at the peak and beside the bars themselves. benchmarks/scale.py measures them.
ENGINE_BYTES, STRATEGY_BYTES, FORECAST_BYTES = 24, 12, 32

_passed: WeakKeyDictionary[Bars, set[tuple[Any, str]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Result):
    """The engine's result, with what it takes to judge it."""

    benchmark: HeadToHead | None = None

    @property
    def caveats(self) -> list[str]:
        """Reasons to doubt it that its figures cannot show."""
        tuning = tuning_note(self.bars, self.first) if is_neural(self.strategy) else None
        benchmark = self.benchmark.yardstick.bars.warnings if self.benchmark else ()
        unchecked = UNCHECKED if isinstance(self.strategy.function, FixedWeights) else None
        return [
            note
            for note in (
                unchecked,
                *self.bars.series.doubts(),
                tuning,
                survivorship_note(self.bars, self.first),
                *benchmark,
            )
            if note
        ]


def backtest(
    strategy: StrategyLike,
    bars: Bars,
    *,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
    benchmark: BenchmarkSource | None = None,
    **rules: Any,
) -> Backtest:
    """Trade a strategy (a built-in name, "file.py:function", a function or a DataFrame of weights) over the bars.

    `start` is when the account opens; earlier bars still serve as history. `set` gives the strategy's
    parameters. `members` is a file or frame of who may be traded when. `series` is `{name: file or frame}`, and
    `watch` gives bars to read but not to trade. `benchmark` is a symbol, a source or `Bars` to hold beside it.
    Other keywords are the fields of `Rules`, such as `cash`, `fee_bps` and `stop_loss`.
    """
    bars, first, terms, index = prepare(bars, start, end, members, series, watch, benchmark, rules)
    chosen = configure(strategy, terms, set, seed)
    require_memory(bars, [chosen], f"A backtest of {chosen.name}")
    if check:
        refuse_look_ahead(chosen, bars)
    result = Backtest(**vars(simulate(chosen, bars, terms, first)))
    if index:
        result = replace(result, benchmark=index.against(result, seed or 0))
    trials.record(result)
    return result


class Setup(NamedTuple):
    """What a backtest, a comparison and a sweep all start from."""

    bars: Bars
    first: int | None  # the row on which accounts open, if the user chose one
    rules: Rules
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
) -> Setup:
    """From the keywords of `backtest`."""
    rules, series = name_rates(rules, series, getattr(bars, "series", ()))
    terms = Rules.of(rules)
    bars, first = span(bars, start, end, members, series or None, watch)
    return Setup(bars, first, terms, None if benchmark is None else Benchmark.of(benchmark, bars, first))


def require_memory(bars: Bars, strategies: Collection[Strategy], job: str) -> None:
    each_cell = ENGINE_BYTES + STRATEGY_BYTES * len(strategies) + FORECAST_BYTES * any(map(is_neural, strategies))
    rows, symbols = bars.traded.shape
    memory.require(rows * symbols * each_cell, f"{job} on {symbols:,} symbols and {rows:,} rows")


def configure(
    strategy: StrategyLike, rules: Rules, values: Mapping[str, Any] | None = None, seed: int | None = None
) -> Strategy:
    """The strategy with its parameters. One that takes `seed`, `cost_bps` or `impact_cash` is told the run's."""
    impact_cash = rules.cash if rules.slippage_bps is None else 0.0  # a slippage that is given is exact
    return (
        find(strategy).offer({"seed": seed, "cost_bps": rules.cost_bps, "impact_cash": impact_cash}).set(values or {})
    )


def span(
    bars: Bars,
    start: Any,
    end: Any,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
) -> tuple[Bars, int | None]:
    """The bars up to `end` with their members, series and watched symbols, and the row of `start` if one is given."""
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
    """The quick form of `sinnbot check`, once for each user's strategy, its parameters and these bars."""
    if strategy.built_in:
        return
    if isinstance(strategy.function, FixedWeights):
        warnings.warn(UNCHECKED, stacklevel=3)
        return
    key = (strategy.function, repr(strategy.parameters))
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
    _passed.setdefault(bars, set()).add(key)

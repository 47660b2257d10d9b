"""A backtest as users run it: checked for look-ahead first, and counted in the trial log after."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bot.engine.result import Result, simulate
from bot.research.benchmark import BenchmarkSource
from bot.research.caveats import caveats_for
from bot.research.factors import FactorTable, Regression
from bot.research.head_to_head import HeadToHead
from bot.research.run import define_run
from bot.research.setup import prepare, refuse_look_ahead, require_memory
from bot.research.significance import trials
from data.bars import Bars, WatchSources
from data.members import MembersSource
from data.readers.series import SeriesSources
from strategies.loading import StrategyLike


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Result):
    """What `backtest` returns: the engine's result, with its benchmark, its factors and its caveats."""

    benchmark: HeadToHead | None = None
    factors: Regression | None = None

    @property
    def caveats(self) -> list[str]:
        """Sentences that give reasons to doubt this result, which its figures cannot show."""
        benchmark = self.benchmark.yardstick.bars.warnings if self.benchmark else ()
        return [*caveats_for(self.strategy, self.bars, self.first), *benchmark]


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
    factors: Any = None,
    **rules: Any,
) -> Backtest:
    """Trade a strategy (a built-in name, "file.py:function", a function or a DataFrame of weights) over the bars.

    `start` is when the account opens; earlier bars still serve as history. `set` gives the strategy's
    parameters. `members` is a file or frame of who may be traded when. `series` is `{name: file or frame}`, and
    `watch` gives bars to read but not to trade. `benchmark` is a symbol, a source or `Bars` to hold beside it.
    `factors` is a file or frame of factor returns to regress the result on.
    Other keywords are the fields of `Rules`, such as `cash`, `fee_bps` and `stop_loss`.
    """
    bars, first, given_rules, held = prepare(bars, start, end, members, series, watch, benchmark, rules)
    table = None if factors is None else FactorTable.of(factors, bars, first)
    run = define_run(strategy, set, given_rules, seed)
    require_memory(bars, [run.strategy], f"A backtest of {run.strategy.name}")
    if check:
        refuse_look_ahead(run.strategy, bars)
    result = Backtest(**vars(simulate(run.strategy, bars, run.rules, first)))
    if held:
        pair = held.against(result, seed or 0)
        result = replace(result, benchmark=pair, reference=pair.yardstick.reference)
    if table:
        result = replace(result, factors=table.regress(result))
    trials.record(result)
    return result

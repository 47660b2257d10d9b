"""Strategies side by side on the same dates and costs, with yardsticks and a verdict on each pair."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from bot.engine.inputs.market import market_of
from bot.engine.kernel.loop import run
from bot.engine.result import Result, first_backtest, ready_row, simulate, yardstick
from bot.engine.statistics.summary import Summary
from bot.research import yardsticks
from bot.research.benchmark import BenchmarkSource, benchmark_name
from bot.research.caveats import is_neural, survivorship_note, tuning_note
from bot.research.compare.costs import CostSensitivity, cost_sensitivity
from bot.research.compare.headline import headline, network_line, worst_fall
from bot.research.compare.naming import named_runs
from bot.research.factors import FactorTable, Regression
from bot.research.forecast.skill import Skill
from bot.research.head_to_head import HeadToHead, verdicts_between
from bot.research.setup import prepare, refuse_look_ahead, require_memory
from bot.research.significance.deflated_sharpe import Significance, logged_trials, significance_after
from bot.research.significance.trials import Trials, record
from bot.research.significance.verdict import Verdict
from bot.research.wording import counted
from data.bars import Bars, WatchSources
from data.members import MembersSource
from data.readers.series import SeriesSources
from sinnbot_runtime.compiling import compiling_in_background
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.threads import run_all, thread_count
from strategies.loading import StrategyLike
from strategies.targets import Plan, first_target_row

T = TypeVar("T")
MOST_WAITING = 0.05  # the share of the dates for which `vol-target` may still be warming up, and be a yardstick


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """What `compare` returns: the strategies' results, their yardsticks, and the verdicts on each pair."""

    results: Mapping[str, Result]  # of the strategies that were asked for, in that order
    yardsticks: Mapping[str, Result]  # the yardsticks that are not among the `results`
    passive: str  # the name under which `hold` appears, or `equal-weight` if there is a list of members
    benchmark: str | None  # the name of the user's own yardstick
    seed: int
    tried: Trials | None  # None if the trial log cannot be read
    remarks: tuple[str, ...] = ()
    factors: Mapping[str, Regression] = field(default_factory=dict)  # by strategy, if a table of factors was given

    @classmethod
    def of(
        cls,
        results: Mapping[str, Result],
        seed: int | None = None,
        benchmark: Result | None = None,
        remarks: Iterable[str] = (),
    ) -> "Comparison":
        """Compare results that share their bars, rules and first row, and run the yardsticks beside them.

        If the result of holding a `benchmark` is given, every account's alpha and beta are against that benchmark.
        """
        among = list(results.values())
        remarks = list(remarks)
        bars = among[0].bars
        first = among[0].first
        beside: dict[str, Result] = {}

        def add(name: str, account: Result) -> str:
            """Add a yardstick under a name that is still free, unless it is one of the results. Return its name."""
            for own, result in results.items():
                if result is account:
                    return own
            while name in results or name in beside:
                name += " (yardstick)"
            beside[name] = account
            return name

        name = yardstick(bars).name
        passive = add(name, yardsticks.yardstick_result(name, among))
        sizing = yardsticks.yardstick_result("vol-target", among)
        waits = first_target_row(sizing.targets, bars) - first
        if waits <= MOST_WAITING * len(among[0].cents):
            add("vol-target", sizing)
            if waits > 0 and sizing not in among:
                remarks.append(f"The vol-target yardstick waits in cash for its first {counted(waits, 'bar')}.")
        index = None
        if benchmark is not None:
            index = add(benchmark_name(benchmark), benchmark)
            results = {name: replace(each, reference=benchmark.reference) for name, each in results.items()}
            beside = {name: replace(each, reference=benchmark.reference) for name, each in beside.items()}
            remarks += benchmark.bars.warnings
            if len(benchmark.cents) < len(among[0].cents):
                dates = f"{benchmark.bars.label(benchmark.first)} to {benchmark.bars.label(-1)}"
                remarks.append(f"The figures of {index} are for {dates} only: it has no prices on the other dates.")
        return cls(results, beside, passive, index, seed or 0, logged_trials(bars), tuple(remarks))

    @property
    def first_result(self) -> Result:
        """The first strategy's result. Every result has the same bars and dates."""
        return next(iter(self.results.values()))

    @property
    def all_results(self) -> dict[str, Result]:
        """The results of the strategies and then of the yardsticks, by name."""
        return {**self.results, **self.yardsticks}

    @property
    def traded(self) -> bool:
        """Whether any of the strategies made a trade."""
        return any(result.fill_count for result in self.results.values())

    @cached_property
    def all_verdicts(self) -> list[Verdict]:
        """The verdicts between the strategies, and then of each strategy against each yardstick.

        The first is the primary test. Those against the benchmark come last, and are tested apart, since the benchmark
        may have fewer dates.
        """
        same_dates = {name: result for name, result in self.all_results.items() if name != self.benchmark}
        built_in = [name for name in self.yardsticks if name != self.benchmark]
        pairs = [*itertools.combinations(self.results, 2), *itertools.product(self.results, built_in)]
        verdicts = verdicts_between(same_dates, pairs, self.seed)
        if self.benchmark:
            pairs = [(name, self.benchmark) for name in self.results]
            results = {**self.results, self.benchmark: self.yardsticks[self.benchmark]}
            verdicts += verdicts_between(results, pairs, self.seed, primary=not verdicts)
        return verdicts

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdicts between pairs of strategies, the primary test first."""
        return [verdict for verdict in self.all_verdicts if verdict.b in self.results]

    @property
    def yardstick_verdicts(self) -> list[Verdict]:
        """The verdicts on each strategy against each yardstick."""
        return [verdict for verdict in self.all_verdicts if verdict.b in self.yardsticks]

    @property
    def subject(self) -> str:
        """The strategy that the answer is about: the first that is not simply holding."""
        return next((name for name in self.results if name != self.passive), self.passive)

    def against(self, other: str | None, name: str | None = None) -> HeadToHead | None:
        """Return the strategy `name`, by default the `subject`, head to head with `other`.

        The result is None if that pair was not tested.
        """
        name = name or self.subject
        results = self.all_results
        for verdict in self.all_verdicts:
            if (verdict.a, verdict.b) == (name, other):
                return HeadToHead(results[name], results[verdict.b], verdict)
            if (verdict.b, verdict.a) == (name, other):
                return HeadToHead(results[name], results[verdict.a], verdict.reversed())
        return None

    @property
    def headline(self) -> str:
        """The answer in one line."""
        if not self.all_verdicts:
            return f"There is nothing to compare {self.subject} with"
        return headline(self.all_verdicts[0], self.against(self.passive))

    @property
    def findings(self) -> list[str]:
        """Sentences on who beat whom, what the network added, and the worst fall."""
        passive = self.against(self.passive)
        benchmark = self.against(self.benchmark)
        networks = [name for name, result in self.results.items() if is_neural(result.strategy)]
        pairs = [each.verdict for each in (passive, benchmark) if each]
        lines = [f"{name}: {each.emptied_note}" for name, each in self.all_results.items() if each.emptied_note]
        if self.all_verdicts and not any(verdict.primary for verdict in pairs):
            lines.append(self.all_verdicts[0].sentence)
        if passive:
            lines.append(passive.sentence)
        tilted = [name for name in networks if not self.results[name].strategy.short]  # the others share no sizing
        if tilted and (sizing := self.against("vol-target", tilted[0])):
            lines.append(network_line(sizing))
        if networks and (tuning := tuning_note(self.first_result.bars, self.first_result.first)):
            lines.append(tuning)
        lines.append(worst_fall(self.subject, self.results[self.subject]))
        if benchmark:
            lines.append(benchmark.sentence)
        return lines

    @property
    def answer(self) -> list[str]:
        """The lines under the headline: the findings, and what qualifies them."""
        return [*self.findings, *self.search_warning(len(self.results))]

    def search_warning(self, allowed_for: int) -> list[str]:
        """Return a warning if the winner may have been picked from more configurations than the test allows for.

        `allowed_for` is how many it does allow for. The list is empty if there is nothing to warn of.
        """
        winner = self.all_verdicts[0].winner if self.all_verdicts else None
        if winner not in self.results or winner == self.passive or (self.trials or 0) <= allowed_for:
            return []
        return [
            f"{self.trials:,} configurations have been tried on these prices. "
            f"If {winner} was picked from among them, this test flatters it."
        ]

    @cached_property
    def liquidity_notes(self) -> list[str]:
        """A sentence for each account whose result the volume cap or market impact changed by much."""
        return [
            f"{name}: {note}"
            for name, note in self._for_each_account(lambda result: result.liquidity_note).items()
            if note
        ]

    @property
    def trials(self) -> int | None:
        """How many configurations have been run on these prices, these included."""
        return next(iter(self.significance.values())).trials

    @cached_property
    def significance(self) -> dict[str, Significance]:
        """How sure one can be of each strategy's Sharpe ratio, given all that has been tried on these prices."""
        return {name: significance_after(self.tried, result) for name, result in self.results.items()}

    @cached_property
    def costs(self) -> dict[str, CostSensitivity]:
        """How each account would have done at other trading costs."""
        return self._for_each_account(cost_sensitivity)

    @cached_property
    def same_exposure(self) -> dict[str, Summary]:
        """For each strategy, the figures of holding with as little invested as the strategy had on average."""
        passive = self.all_results[self.passive]
        return {name: yardsticks.at_same_exposure(result, passive) for name, result in self.results.items()}

    @cached_property
    def skills(self) -> dict[str, Skill]:
        """For each neural strategy that traded, the out-of-sample record of its forecasts."""
        return {
            name: Skill.of(result.bars, result.strategy.parameters, result.first, result.strategy.short)
            for name, result in self.results.items()
            if is_neural(result.strategy) and result.fill_count
        }

    @cached_property
    def statistics(self) -> dict[str, dict[str, Any]]:
        """Each account's figures and break-even cost, by name.

        A strategy also has its significance, and the figures of holding at the same exposure.
        """
        figures = {
            name: {
                **result.statistics,
                "fill_count": result.fill_count,
                "break_even_bps": self.costs[name].break_even_bps,
            }
            for name, result in self.all_results.items()
        }
        for name, held in self.same_exposure.items():
            diluted = {"same_exposure_cagr": held.cagr, "same_exposure_drawdown": held.max_drawdown}
            figures[name] |= self.significance[name]._asdict() | diluted
        return figures

    @property
    def table(self) -> pd.DataFrame:
        """`statistics`, with a row for each strategy and yardstick."""
        return pd.DataFrame.from_dict(self.statistics, orient="index")

    @property
    def returns(self) -> pd.DataFrame:
        """Simple returns per bar. Each column is in the form QuantStats takes."""
        return pd.DataFrame({name: result.returns for name, result in self.all_results.items()})

    @property
    def notes(self) -> list[str]:
        """What a reader should know beyond the figures and the bars' own warnings.

        A note that is true of several accounts is given once, with all their names.
        """
        whose: dict[str, list[str]] = {}
        for name, result in self.all_results.items():
            for note in result.notes:
                whose.setdefault(note, []).append(name)
        notes = list(self.remarks)
        if survivors := survivorship_note(self.first_result.bars, self.first_result.first):
            notes.append(survivors)
        return notes + [f"{', '.join(names)}: {note}" for note, names in whose.items()]

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.results)}: {self.headline}>"

    def _for_each_account(self, study: Callable[[Result], T]) -> dict[str, T]:
        """Apply `study` to every account's result, in parallel.

        The busiest go first, so that the cores finish together.
        """
        results = self.all_results
        names = sorted(results, key=lambda name: -results[name].fill_count)
        found = _on_all_cores(lambda name: study(results[name]), names, [each.plan for each in results.values()])
        return {name: found[name] for name in results}


def compare(
    strategies: Iterable[StrategyLike] | StrategyLike | Bars | None = None,
    bars: Bars | Iterable[StrategyLike] | StrategyLike | None = None,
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
) -> Comparison:
    """Backtest the strategies from one first bar and judge each pair. The first two are the primary test.

    The bars may come first, and alone they compare neural, rise-fall, hold and vol-target. In `set`, "name" goes to
    every strategy with that parameter and "strategy.name" to one. Other keywords are those of `backtest`.
    """
    swapped: Any = (bars, strategies) if isinstance(strategies, Bars) else (strategies, bars)
    wanted, prices = swapped
    prices, first, rules_given, index = prepare(prices, start, end, members, series, watch, benchmark, rules)
    table = None if factors is None else FactorTable.of(factors, prices, first)
    default = ("neural", "rise-fall", yardstick(prices).name, "vol-target")
    runs = named_runs(default if wanted is None else wanted, rules_given, set or {}, seed)
    chosen = {name: each.strategy for name, each in runs.items()}
    require_memory(prices, chosen.values(), "A comparison")
    with compiling_in_background(run, first_backtest):
        if check:
            for strategy in chosen.values():
                refuse_look_ahead(strategy, prices)
        plans = {name: strategy.plan(prices) for name, strategy in chosen.items()}
    ready = {name: ready_row(strategy, prices, plans[name]) for name, strategy in chosen.items()}
    first = max(ready.values()) if first is None else first
    market_of(prices)  # the engine's view of the bars is prepared once here, and not by every thread
    results = _on_all_cores(
        lambda name: simulate(chosen[name], prices, runs[name].rules, first, plans[name]), chosen, plans.values()
    )
    held = index.buy_and_hold(next(iter(results.values()))) if index else None
    for result in results.values():
        record(result)
    late = [
        f"{name} waits in cash until {prices.label(row)}, its first target."
        for name, row in ready.items()
        if row > first
    ]
    regressions = {name: table.regress(result) for name, result in results.items()} if table else {}
    return replace(Comparison.of(results, seed, held, late), factors=regressions)


def _on_all_cores(task: Callable[[str], T], names: Iterable[str], plans: Iterable[Plan]) -> dict[str, T]:
    """Run `task` for each name on threads, since backtests of a large market take seconds and release the GIL.

    If one of the plans has a step function, only one thread is used: the step may be Python, and hold the others up.
    """
    listed = list(names)
    threads = 1 if any(plan.signals for plan in plans) else thread_count(None)
    return dict(zip(listed, run_all(lambda i, _: task(listed[i]), len(listed), threads), strict=True))

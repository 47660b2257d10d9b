"""Strategies side by side on the same dates and costs, with yardsticks and a verdict on each pair."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bot.engine.result import Result, ready_row, simulate
from bot.engine.rules import Rules
from bot.engine.statistics.metrics import risk, simple_returns
from bot.engine.statistics.summary import Summary
from bot.research import yardsticks
from bot.research.backtest import refuse_look_ahead, span
from bot.research.compare.costs import CostSensitivity, cost_sensitivity
from bot.research.compare.naming import named_strategies
from bot.research.forecast.skill import Skill
from bot.research.significance.deflated_sharpe import Significance, logged_trials, significance_after
from bot.research.significance.trials import Trials, record
from bot.research.significance.verdict import BETTER, WORSE, Verdict, sharpe_verdicts
from data.bars import Bars
from strategies.loading import StrategyLike
from strategies.targets import first_opinion

MOST_WAITING = 0.05  # of the span, for a yardstick that is still warming up


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    results: Mapping[str, Result]  # of the strategies that were asked for, in that order
    yardsticks: Mapping[str, Result]  # those that are not among them
    hold: Result
    seed: int
    tried: Trials | None  # None if the trial log cannot be read
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        results: Mapping[str, Result],
        seed: int | None = None,
        benchmark: Bars | None = None,
        remarks: Iterable[str] = (),
    ) -> "Comparison":
        """Put yardsticks beside results that share their bars, rules and first row."""
        among = list(results.values())
        found = {name: yardsticks.plain_run(name, among) for name in ("hold", "vol-target")}
        waits = first_opinion(found["vol-target"].targets, among[0].bars) - among[0].first
        if waits > MOST_WAITING * len(among[0].cents):
            del found["vol-target"]
        elif waits > 0 and found["vol-target"] not in among:
            remarks = [*remarks, f"The vol-target yardstick waits in cash for its first {waits:,} bars."]
        if benchmark is not None:
            name = benchmark.symbols[0] if len(benchmark.symbols) == 1 else "benchmark"
            found[name if name not in found else "benchmark"] = yardsticks.held_alongside(benchmark, among[0])
            remarks = [*remarks, *(line for line in benchmark.warnings if line not in among[0].bars.warnings)]
        beside = {
            f"{name} (yardstick)" if name in results else name: result
            for name, result in found.items()
            if result not in among
        }
        return cls(results, beside, found["hold"], seed or 0, logged_trials(among[0].bars), tuple(remarks))

    @property
    def first_result(self) -> Result:
        """The first strategy's result. All share its times."""
        return next(iter(self.results.values()))

    @property
    def all_results(self) -> dict[str, Result]:
        return {**self.results, **self.yardsticks}

    @property
    def traded(self) -> bool:
        return any(result.turnover.any() for result in self.results.values())

    @cached_property
    def all_verdicts(self) -> list[Verdict]:
        """Between the strategies, then of each against the yardsticks. The first is the primary test."""
        pairs = [*itertools.combinations(self.results, 2), *itertools.product(self.results, self.yardsticks)]
        returns = {name: simple_returns(result.cents) for name, result in self.all_results.items()}
        return sharpe_verdicts(
            returns, pairs, self.first_result.bars.periods_per_year, self.first_result.rules.risk_free, self.seed
        )

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for verdict in self.all_verdicts if verdict.b in self.results]

    @property
    def yardstick_verdicts(self) -> list[Verdict]:
        return [verdict for verdict in self.all_verdicts if verdict.b in self.yardsticks]

    @property
    def answer(self) -> list[str]:
        """The primary test in words, and what qualifies it."""
        if not self.all_verdicts:
            return []
        primary, *others = self.all_verdicts
        lines = [primary.sentence]
        if "neural" in (primary.a, primary.b):
            sized = [each.sentence for each in others if {each.a, each.b} == {"neural", "vol-target"}]
            lines += [f"vol-target is neural's sizing without the network. {sentence}" for sentence in sized]
        winner = {BETTER: primary.a, WORSE: primary.b}.get(primary.verdict)
        if winner in self.results and winner != "hold" and (self.trials or 0) > len(self.results):
            lines.append(
                f"{self.trials:,} configurations have been tried on these prices. "
                f"If {winner} was picked from among them, this test flatters it."
            )
        return lines

    @property
    def trials(self) -> int | None:
        """How many configurations have been run on these prices, these included."""
        return next(iter(self.significance.values())).trials

    @cached_property
    def significance(self) -> dict[str, Significance]:
        return {name: significance_after(self.tried, result) for name, result in self.results.items()}

    @cached_property
    def costs(self) -> dict[str, CostSensitivity]:
        return {name: cost_sensitivity(result) for name, result in self.all_results.items()}

    @cached_property
    def same_exposure(self) -> dict[str, Summary]:
        """For each strategy, holding with as little invested as it had on average."""
        return {name: yardsticks.at_same_exposure(result, self.hold) for name, result in self.results.items()}

    @cached_property
    def skills(self) -> dict[str, Skill]:
        """The record of the forecasts behind each `neural`."""
        return {
            name: Skill.of(result.bars, result.strategy.parameters, result.first)
            for name, result in self.results.items()
            if result.strategy.built_in and result.strategy.name == "neural" and len(result.fills)
        }

    @cached_property
    def statistics(self) -> dict[str, dict[str, Any]]:
        """Each backtest's own figures and its break-even cost; for a strategy also its luck and its diluted hold."""
        figures = {
            name: {**result.statistics, "break_even_bps": self.costs[name].break_even_bps}
            for name, result in self.all_results.items()
        }
        market, periods = simple_returns(self.hold.cents), self.first_result.bars.periods_per_year
        for name, result in self.yardsticks.items():  # a benchmark's own alpha and beta are against itself
            figures[name] |= risk(simple_returns(result.cents), market, periods, result.rules.risk_free)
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
        """What a reader should know beyond the figures and the bars' own warnings. Said once if true of several."""
        whose: dict[str, list[str]] = {}
        for name, result in self.all_results.items():
            for note in result.notes:
                whose.setdefault(note, []).append(name)
        return [*self.remarks, *(f"{', '.join(names)}: {note}" for note, names in whose.items())]

    def __repr__(self) -> str:
        found = f": {self.all_verdicts[0].headline}" if self.all_verdicts else ""
        return f"<Comparison of {', '.join(self.results)}{found}>"


def compare(
    strategies: Iterable[StrategyLike] | StrategyLike | Bars | None = None,
    bars: Bars | Iterable[StrategyLike] | StrategyLike | None = None,
    *,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    benchmark: yardsticks.Benchmark | None = None,
    **rules: Any,
) -> Comparison:
    """Backtest the strategies from one first bar and judge each pair. The first two are the primary test.

    The bars may come first, and alone they compare neural, rise-fall, hold and vol-target. In `set`, "name" goes to
    every strategy with that parameter and "strategy.name" to one. `benchmark` is a symbol, a source or `Bars`.
    Other keywords are those of `backtest`.
    """
    given: Any = (bars, strategies) if isinstance(strategies, Bars) else (strategies, bars)
    terms = Rules.of(rules)
    chosen = named_strategies(given[0], terms, set or {}, seed)
    prices, first = span(given[1], start, end)
    index = None if benchmark is None else yardsticks.benchmark_bars(benchmark, prices)
    if check:
        for strategy in chosen.values():
            refuse_look_ahead(strategy, prices)
    plans = {name: strategy.plan(prices) for name, strategy in chosen.items()}
    ready = {name: ready_row(strategy, prices, plans[name]) for name, strategy in chosen.items()}
    first = max(ready.values()) if first is None else first
    results = {name: simulate(strategy, prices, terms, first, plans[name]) for name, strategy in chosen.items()}
    for result in results.values():
        record(result)
    late = [
        f"{name} waits in cash until {prices.label(row)}, its first target."
        for name, row in ready.items()
        if row > first
    ]
    return Comparison.of(results, seed, index, late)

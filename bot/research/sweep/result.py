"""What a sweep found: its ranking, and what picking from it is worth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.result import Result, simulate
from bot.engine.statistics.summary import BLOCKS, Floats, defined, growth_rate, sharpe_ratio
from bot.research.benchmark import Benchmark
from bot.research.compare.comparison import Comparison
from bot.research.run import Run
from bot.research.sweep import overfitting
from bot.research.sweep.candidates import Job
from bot.research.sweep.walk_forward import NAME, Choice, switches, walk_forward_account
from bot.research.wording import counted, rate_name
from data.times import years_between
from sinnbot_runtime.display import Displayed


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """What `sweep` returns: the ranking, the walk-forward test of picking the best, and the signs of overfitting."""

    job: Job
    choices: NDArray[np.int64]  # `candidate × setting` indexes into the grid, of the candidates that finished
    scores: NDArray[Any]
    planned: int  # the number of candidates that were to be scored
    benchmark: Benchmark | None
    seed: int

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C stopped the sweep before all its candidates were scored."""
        return len(self.scores) < self.planned

    @cached_property
    def sharpes(self) -> Floats:
        """Each candidate's Sharpe ratio, in the grid's order. It is NaN where there is none."""
        return np.asarray(sharpe_ratio(self.scores["moments"].sum(axis=2).T, self.job.bars.periods_per_year))

    @property
    def risk_free_name(self) -> str:
        """The rate that the candidates' Sharpe ratios are over, in words. By default it follows a swept interest."""
        job = self.job
        is_swept = "interest" in job.axes.keys() - job.strategy.parameters.keys()
        return "its interest" if is_swept and "risk_free" not in job.given_rules else rate_name(job.rules.risk_free)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per candidate, best Sharpe first, with the figures that its own backtest gives."""
        job = self.job
        scores = self.scores
        settings = {
            name: pd.Index(values)[taken]
            for (name, values), taken in zip(job.axes.items(), self.choices.T, strict=True)
        }
        times = job.bars.timeline.times
        years = years_between(times[scores["first"]], times[-1])
        figures = {
            "sharpe": self.sharpes,
            "cagr": growth_rate(scores["growth"], years),
            "total_return": scores["growth"] - 1,
            **{name: scores[name] for name in ("max_drawdown", "final_equity", "closed_trades")},
            "start": job.bars.times[scores["first"]],
        }
        settings = {f"{name} (set)" if name in figures else name: values for name, values in settings.items()}
        return pd.DataFrame(settings | figures).iloc[self._order].reset_index(drop=True)

    @property
    def best(self) -> dict[str, Any]:
        """The settings with the best Sharpe ratio in hindsight."""
        return self.job.settings(self.choices[self._order[0]])

    @property
    def best_candidate(self) -> Run:
        """The strategy and rules of the candidate with the best Sharpe ratio in hindsight."""
        return self.job.candidate(self.choices[self._order[0]])

    @cached_property
    def best_result(self) -> Result:
        """The full backtest of the best candidate. A sweep itself keeps only a few figures of each."""
        strategy, rules = self.best_candidate
        return self._with_reference(simulate(strategy, self.job.bars, rules, self.job.first))

    @cached_property
    def walk_forward_result(self) -> Result | None:
        """The account that always traded the candidate that had been best so far. None if the history is too short."""
        return self._with_reference(walk_forward_account(self.job, self._picks)) if self._picks else None

    @cached_property
    def comparison(self) -> Comparison:
        """The walk-forward account beside its yardsticks.

        If the history is too short for one, the best candidate stands in.
        """
        account = self.walk_forward_result or self.best_result
        held = self._held_beside(account)
        remarks = []
        if self.benchmark and not held:  # not an error, which would cost the whole sweep
            start = account.bars.label(account.first)
            remarks.append(
                f"The benchmark is left out: it has prices from {self.benchmark.dates}, and this opens on {start}."
            )
        return Comparison.of({account.strategy.name: account}, self.seed, held, remarks)

    @cached_property
    def walk_forward(self) -> dict[str, Any] | None:
        """The walk-forward account's figures, its picks and its verdict, as `--json` prints them."""
        if (account := self.walk_forward_result) is None:
            return None
        comparison = self.comparison
        passive = comparison.against(comparison.passive)
        benchmark = comparison.against(comparison.benchmark)
        assert passive
        bars = self.job.bars
        return {
            "start": bars.iso_time(account.first),
            "end": bars.iso_time(-1),
            **account.summary._asdict(),
            "risk_free": account.risk_free,
            "hindsight_sharpe": self._hindsight_sharpe,
            "verdict": passive.verdict.verdict,
            "yardstick": passive.statistics,
            "benchmark": benchmark.statistics if benchmark else None,
            "switches": len(switches(self._picks)) - 1,
            "picks": [
                {"from": bars.iso_time(row), "settings": self.job.settings(pick)} for row, pick in self._picks.items()
            ],
        }

    @cached_property
    def overfitting(self) -> float | None:
        """The probability that the best candidate on half of the history is below the median on the other half."""
        if self._moments is None or len(self.scores) < 2:
            return None
        return overfitting.probability_of_overfitting(self._moments, self.job.bars.periods_per_year)

    @cached_property
    def edges(self) -> dict[str, str]:
        """The settings whose best value is the "lowest" or the "highest" that was tried."""
        return overfitting.grid_edges(self.job.axes, self.choices, self.sharpes)

    @property
    def headline(self) -> str:
        """The verdict on the walk-forward account, in one line."""
        return self.comparison.headline if self.walk_forward else "Too little history to test the choice of settings"

    @property
    def answer(self) -> list[str]:
        """The lines under the headline: how the walk-forward account did, and the signs that the best was luck."""
        lines = []
        if walk := self.walk_forward:
            ratios = walk["sharpe"], walk["yardstick"]["sharpe"], walk["hindsight_sharpe"]
            own, passive, hindsight = ("none" if ratio is None else f"{ratio:.2f}" for ratio in ratios)
            lines.append(
                f"{NAME} is an account that always traded the setting that had been best so far, from {walk['start']}. "
                f"It changed setting {counted(walk['switches'], 'time')}. Its Sharpe ratio was {own}, against "
                f"{passive} for {self.comparison.passive}, and {hindsight} for the setting that is best in hindsight. "
                f"These ratios are over the risk-free rate ({self.risk_free_name})."
            )
            lines += [*self.comparison.findings, *self.comparison.search_warning(len(self.scores))]
        return lines + self._doubts

    @property
    def liquidity_notes(self) -> list[str]:
        """Sentences on how liquidity changed the walk-forward account, its yardsticks and the best candidate."""
        notes = self.comparison.liquidity_notes
        if self.walk_forward_result and (note := self.best_result.liquidity_note):
            notes.append(f"The best setting: {note}")
        return notes

    def __repr__(self) -> str:
        return f"<Sweep of {self.job.strategy.name}: {counted(len(self.scores), 'candidate')}, best {self.best}>"

    def _held_beside(self, account: Result) -> Result | None:
        """Return the result of holding the benchmark beside an account, or None if no benchmark shares its dates."""
        if self.benchmark and self.benchmark.shares_dates(account.bars, account.first):
            return self.benchmark.buy_and_hold(account)
        return None

    def _with_reference(self, account: Result) -> Result:
        """Return an account's result with its alpha and beta against the benchmark, if one shares its dates."""
        held = self._held_beside(account)
        return replace(account, reference=held.reference) if held else account

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        """The indexes of the candidates, from the best Sharpe ratio to the worst."""
        return np.argsort(-self.sharpes, kind="stable")

    @property
    def _doubts(self) -> list[str]:
        """Sentences on the signs that the best candidate is overfitted."""
        lines = []
        if self.overfitting is not None:
            line = (
                f"Probability of overfitting: {self.overfitting:.0%}. That is how often the best on half of the "
                "history was below the median on the other half."
            )
            likely = self.overfitting >= overfitting.OVERFITTED
            lines.append(f"The best setting is probably overfitted. {line}" if likely else line)
        if self.edges:
            where = ", and ".join(f"{name}={self.best[name]} is the {side} tried" for name, side in self.edges.items())
            lines.append(f"The best setting is on the edge of the grid: {where}. A better one may lie beyond it.")
        return lines

    @cached_property
    def _blocks(self) -> NDArray[np.intp]:
        """The blocks of history in which every candidate's account was open throughout.

        Only there can they be compared.
        """
        counts = self.scores["moments"][:, 0]
        return np.flatnonzero((counts.min(axis=0) == counts.max(axis=0)) & (counts.min(axis=0) > 1))

    @cached_property
    def _moments(self) -> Floats | None:
        """The `3 × candidate × block` counts, sums and sums of squares of returns in the comparable blocks.

        It is None if there are too few such blocks for a walk-forward test.
        """
        if len(self._blocks) < overfitting.LEAST_BLOCKS:
            return None
        return np.ascontiguousarray(self.scores["moments"].transpose(1, 0, 2)[:, :, self._blocks])

    @cached_property
    def _picks(self) -> dict[int, Choice]:
        """The candidate that the walk-forward account trades in each block, by the row at which the block begins."""
        if self._moments is None:
            return {}
        origin = self.job.first or 0
        starts = origin + (len(self.job.bars) - 1 - origin) * self._blocks // BLOCKS
        picks = overfitting.walk_forward_picks(self._moments, self.job.bars.periods_per_year)
        return {int(starts[block]): tuple(self.choices[pick].tolist()) for block, pick in picks.items()}

    @property
    def _hindsight_sharpe(self) -> float | None:
        """The best candidate's Sharpe ratio over the dates of the walk-forward account."""
        first_block = self._blocks[-len(self._picks)]
        moments = self.scores["moments"][self._order[0], :, first_block:].sum(axis=1)
        return defined(sharpe_ratio(moments, self.job.bars.periods_per_year))

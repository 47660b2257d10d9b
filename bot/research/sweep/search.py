"""A sweep: one backtest for each candidate setting, of which only a few figures are kept."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.result import Result, simulate
from bot.engine.rules import Rules
from bot.engine.scoring import SCORE
from bot.engine.statistics.summary import BLOCKS, Floats, growth_rate, sharpe_ratio
from bot.research.backtest import configure, refuse_look_ahead, span
from bot.research.significance import trials
from bot.research.sweep import overfitting
from bot.research.sweep.candidates import Job
from bot.research.sweep.grid import axes, choices
from bot.research.sweep.workers import Scored, on_cluster, on_cores
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.threads import thread_count
from strategies.contract import Strategy
from strategies.indicators.cache import IndicatorCache
from strategies.loading import StrategyLike
from strategies.parameters import read_value

WORTH_FORKING = 0.05  # seconds of work
BATCH_SECONDS = 0.25
BATCHES_EACH = 16  # or more, so that the workers finish together
MOST_BATCHES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    job: Job
    choices: NDArray[np.int64]  # of the candidates that finished
    scores: NDArray[Any]
    planned: int

    @property
    def interrupted(self) -> bool:
        return len(self.scores) < self.planned

    @cached_property
    def sharpes(self) -> Floats:
        """In grid order, NaN where there is none."""
        return np.asarray(sharpe_ratio(self.scores["moments"].sum(axis=2).T, *self._basis))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per candidate, best Sharpe first, with the figures that its own backtest gives."""
        job, scores = self.job, self.scores
        settings = {
            name: pd.Index(values)[taken]
            for (name, values), taken in zip(job.axes.items(), self.choices.T, strict=True)
        }
        years = (len(job.bars) - 1 - scores["first"]) / job.bars.periods_per_year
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
    def best_candidate(self) -> tuple[Strategy, Rules]:
        return self.job.candidate(self.choices[self._order[0]])

    @cached_property
    def best_result(self) -> Result:
        strategy, rules = self.best_candidate
        return simulate(strategy, self.job.bars, rules, self.job.first)

    @cached_property
    def walk_forward(self) -> dict[str, Any] | None:
        """The Sharpe ratio of choosing on the past only, beside the best candidate's over the same dates."""
        if self._moments is None:
            return None
        walk = overfitting.walk_forward(self._moments, int(self._order[0]), *self._basis)
        bars, origin = self.job.bars, self.job.first or 0
        blocks = range(BLOCKS - len(walk.picks), BLOCKS)
        starts = [bars.label(origin + (len(bars) - 1 - origin) * block // BLOCKS) for block in blocks]
        picks = [
            {"from": start, "settings": self.job.settings(self.choices[pick])}
            for start, pick in zip(starts, walk.picks, strict=True)
        ]
        return {"start": starts[0], "sharpe": walk.sharpe, "hindsight_sharpe": walk.hindsight, "picks": picks}

    @cached_property
    def overfitting(self) -> float | None:
        """The probability that the best candidate on half of the history is below the median on the other half."""
        if self._moments is None or len(self.scores) < 2:
            return None
        return overfitting.probability_of_overfitting(self._moments, *self._basis)

    def __repr__(self) -> str:
        return f"<Sweep of {self.job.strategy.name}: {len(self.scores):,} candidates, best {self.best}>"

    @property
    def _basis(self) -> tuple[float, float]:
        return self.job.bars.periods_per_year, self.job.rules.risk_free

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(-self.sharpes, kind="stable")

    @cached_property
    def _moments(self) -> Floats | None:
        """`3 × candidate × block`, for the blocks in which every candidate's account was open."""
        moments = self.scores["moments"].transpose(1, 0, 2)
        counts = moments[0].min(axis=0)
        shared = (counts == moments[0].max(axis=0)) & (counts > 1)
        return np.ascontiguousarray(moments[:, :, shared]) if shared.sum() >= overfitting.LEAST_BLOCKS else None


def sweep(
    strategy: StrategyLike,
    bars: Bars,
    grid: Mapping[str, Iterable[Any]],
    *,
    random: int | None = None,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **rules: Any,
) -> Sweep:
    """Backtest every combination in `grid`, or `random` of them. A name in it is a parameter or a trading rule.

    Other keywords are those of `backtest`. Ctrl-C returns the candidates that had finished.
    """
    terms = Rules.of(rules)
    chosen = configure(strategy, terms, set, seed)
    bars, first = span(bars, start, end)
    values = {name: _typed(chosen, name, given) for name, given in axes(grid, random).items()}
    follows_costs = "cost_bps" in chosen.parameters and "cost_bps" not in {**values, **(set or {})}
    job = Job(chosen, bars, terms, first, values, follows_costs)
    planned = choices([len(each) for each in values.values()], random, seed or 0)
    if check:
        for choice in planned[[0, -1]]:
            refuse_look_ahead(job.candidate(choice)[0], bars)

    scores, done = np.empty(len(planned), SCORE), np.zeros(len(planned), bool)
    try:
        for batch, scored in _score_all(job, planned, thread_count(workers), cluster):
            scores[batch], done[batch] = scored, True
            progress(int(np.count_nonzero(done)), len(planned))
    except KeyboardInterrupt:
        if not done.any():
            raise
    finished = slice(None) if done.all() else done
    result = Sweep(replace(job, cache=IndicatorCache()), planned[finished], scores[finished], len(planned))
    if check:  # a leak that only some settings have tends to win
        refuse_look_ahead(result.best_candidate[0], bars)
    varied = {name: (values[name], taken) for name, taken in zip(values, result.choices.T, strict=True)}
    trials.record_many(chosen, bars, terms, varied, result.sharpes)
    return result


def _score_all(job: Job, planned: NDArray[np.int64], workers: int, cluster: str | None) -> Scored:
    """A few candidates here first, which loads what all of them need and shows how long one takes; then batches."""
    first, each = min(1 if cluster else 3, len(planned)), math.inf
    for row in range(first):
        began = time.perf_counter()
        yield slice(row, row + 1), job.score(planned[row : row + 1])
        each = min(each, time.perf_counter() - began)
    left = len(planned) - first
    size = max(1, min(int(BATCH_SECONDS / each), left // (BATCHES_EACH * workers)), left // MOST_BATCHES)
    batches = [slice(row, row + size) for row in range(first, len(planned), size)]
    if cluster:
        yield from on_cluster(job, planned, batches, cluster)
    else:
        yield from on_cores(job, planned, batches, min(workers, len(batches)) if each * left > WORTH_FORKING else 1)


def _typed(strategy: Strategy, name: str, values: list[Any]) -> list[Any]:
    if name == "risk_free":
        raise InputError("risk_free changes the yardstick, not the trades, so it cannot be swept.")
    if name in strategy.parameters or not hasattr(Rules, name):
        return [strategy.read(name, value) for value in values]
    return [read_value(name, bool if isinstance(getattr(Rules, name), bool) else float, value) for value in values]

"""Scoring a sweep's candidates: the work that each process or cluster worker does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.result import simulate
from bot.engine.rules import Rules
from bot.engine.scoring import SCORE, Scorer
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.contract import Fill, Strategy
from strategies.indicators.cache import IndicatorCache, caching

GROUP_BYTES = 2**19  # of targets for one call: enough to share its cost, and still in the processor's cache


@dataclass(frozen=True)
class Job:
    """A candidate is a choice: one index into each of the `axes`."""

    strategy: Strategy
    bars: Bars
    rules: Rules
    first: int | None
    axes: Mapping[str, list[Any]]  # the values of each setting that varies: a parameter, or else a rule
    follows_costs: bool  # whether the strategy's `cost_bps` is that of the rules
    cache: IndicatorCache = field(default_factory=IndicatorCache)

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.strategy, self.bars, self.rules, self.first, self.axes, self.follows_costs)

    def settings(self, choice: Sequence[int]) -> dict[str, Any]:
        return {name: values[i] for (name, values), i in zip(self.axes.items(), choice, strict=True)}

    def candidate(self, choice: Sequence[int]) -> tuple[Strategy, Rules]:
        parameters, rules = self._divide(self.settings(choice).values())
        return replace(self.strategy, parameters=parameters), rules

    @cached_property
    def fill(self) -> Fill | None:
        """For a vectorised strategy, if only its parameters vary and the bars are so few that Python's time counts."""
        strategy, bars = self.strategy, self.bars
        is_plain = strategy.built_in and bars.membership is None and self.axes.keys() <= strategy.parameters.keys()
        if not (strategy.filler and is_plain and 2 * bars.traded.close.nbytes <= GROUP_BYTES):
            return None
        values = {name: self.axes.get(name, [value]) for name, value in strategy.parameters.items()}
        try:
            return strategy.filler(bars, **values)
        except InputError:  # taken one by one, the candidate at fault is named
            return None

    def score(self, choices: NDArray[np.int64]) -> NDArray[Any]:
        order = np.argsort(choices[:, -1], kind="stable")  # so that those that share an indicator find it still at hand
        scores, ordered = np.empty(len(choices), SCORE), choices[order]
        scorer = self._new_scorer() if self.fill else self._scorer  # threads cannot share one
        if not (self.fill and self._score_in_groups(self.fill, scorer, ordered, scores)):
            self._score_singly(scorer, ordered, scores)
        return scores.take(np.argsort(order))

    def _score_in_groups(self, fill: Fill, scorer: Scorer, choices: NDArray[np.int64], scores: NDArray[Any]) -> bool:
        """False if a candidate is at fault."""
        by_parameter = np.zeros((len(choices), len(self.strategy.parameters)), np.int64)
        by_parameter[:, [list(self.strategy.parameters).index(name) for name in self.axes]] = choices
        close = self.bars.traded.close
        room = np.empty((min(GROUP_BYTES // close.nbytes, len(choices)), *close.T.shape))
        for start in range(0, len(choices), len(room)):
            group, targets = slice(start, start + len(room)), room[: len(choices) - start]
            fill(by_parameter[group], targets)
            if not scorer.score_each(targets, scores[group]):
                return False
        return True

    def _score_singly(self, scorer: Scorer, choices: NDArray[np.int64], scores: NDArray[Any]) -> None:
        score, taken = scorer.score, choices.T.tolist()
        columns = ([axis[i] for i in own] for axis, own in zip(self.axes.values(), taken, strict=True))
        try:
            with caching(self.cache), self.strategy.planning(self.bars) as plan_with:
                for place, values in enumerate(zip(*columns, strict=True)):
                    parameters, rules = self._divide(values)
                    try:
                        plan = plan_with(parameters)
                    except InputError:
                        if self.cache.copies:
                            raise
                        self.cache.copies = True  # it may have written to an indicator, as it can outside a sweep
                        plan = plan_with(parameters)
                    if not score(plan, rules, scores, place):
                        strategy = replace(self.strategy, parameters=parameters)
                        simulate(strategy, self.bars, rules, self.first)  # to say what is wrong
                        raise InputError(f"{strategy.name} is not repeatable.")
        except InputError as error:
            named = ", ".join(f"{name}={value}" for name, value in zip(self.axes, values, strict=True))
            raise InputError(f"With {named}: {error}") from error

    @cached_property
    def _scorer(self) -> Scorer:
        return self._new_scorer()

    def _new_scorer(self) -> Scorer:
        return Scorer(self.strategy, self.bars, self.rules, self.first)

    def _divide(self, values: Iterable[Any]) -> tuple[dict[str, Any], Rules]:
        """One value for each axis, into the strategy's parameters and the rules."""
        parameters = {**self.strategy.parameters}
        parameters.update(zip(self.axes, values))  # noqa: B905, as the keyword would double this method's time
        if len(parameters) == len(self.strategy.parameters):
            return parameters, self.rules
        varied = {name: parameters.pop(name) for name in self.axes.keys() - self.strategy.parameters.keys()}
        rules = replace(self.rules, **varied)
        return parameters | ({"cost_bps": rules.cost_bps} if self.follows_costs else {}), rules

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
from strategies.contract import Strategy
from strategies.indicators.cache import IndicatorCache, caching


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

    def score(self, choices: NDArray[np.int64]) -> NDArray[Any]:
        scores, score = np.empty(len(choices), SCORE), self._scorer.score
        order = np.argsort(choices[:, -1], kind="stable")  # so that those that share an indicator find it still at hand
        taken = choices[order].T.tolist()
        columns = ([axis[i] for i in own] for axis, own in zip(self.axes.values(), taken, strict=True))
        try:
            with caching(self.cache), self.strategy.planning(self.bars) as plan_with:
                for place, values in zip(order.tolist(), zip(*columns, strict=True), strict=True):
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
        return scores

    @cached_property
    def _scorer(self) -> Scorer:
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

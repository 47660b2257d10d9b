"""Scoring a sweep's candidates: the work that each process or cluster worker does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from strategies.targets import Plan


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
        parameters, rules = self._divide(self.settings(choice))
        return replace(self.strategy, parameters=parameters), rules

    def score(self, choices: NDArray[np.int64]) -> NDArray[Any]:
        scores, scorer, listed = (
            np.empty(len(choices), SCORE),
            Scorer(self.strategy, self.bars, self.rules, self.first),
            choices.tolist(),
        )
        try:
            with caching(self.cache):
                for begin in range(0, len(listed), scorer.group):
                    group, all_rules = listed[begin : begin + scorer.group], []
                    for place, choice in enumerate(group):
                        parameters, rules = self._divide(self.settings(choice))
                        scorer.set(place, self._plan(parameters))
                        all_rules.append(rules)
                    if (sound := scorer.score(all_rules, scores[begin : begin + len(group)])) < len(group):
                        choice = group[sound]
                        strategy, rules = self.candidate(choice)
                        simulate(strategy, self.bars, rules, self.first)  # to say what is wrong
                        raise InputError(f"{strategy.name} is not repeatable.")
        except InputError as error:
            named = ", ".join(f"{name}={value}" for name, value in self.settings(choice).items())
            raise InputError(f"With {named}: {error}") from error
        return scores

    def _divide(self, settings: dict[str, Any]) -> tuple[dict[str, Any], Rules]:
        """Into the strategy's parameters and the rules."""
        parameters = {**self.strategy.parameters, **settings}
        if len(parameters) == len(self.strategy.parameters):
            return parameters, self.rules
        varied = {name: parameters.pop(name) for name in settings.keys() - self.strategy.parameters.keys()}
        rules = replace(self.rules, **varied)
        return parameters | ({"cost_bps": rules.cost_bps} if self.follows_costs else {}), rules

    def _plan(self, parameters: dict[str, Any]) -> Plan:
        try:
            return self.strategy.plan(self.bars, parameters)
        except InputError:
            if self.cache.copies:
                raise
        self.cache.copies = True  # it may have written to an indicator, as it can outside a sweep
        return self.strategy.plan(self.bars, parameters)

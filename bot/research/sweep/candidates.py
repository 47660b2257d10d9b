"""Scoring a sweep's candidates: the work that each process or cluster worker does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.result import simulate
from bot.engine.rules import Rules
from bot.engine.scoring import SCORE, Scorer
from bot.research.run import Run, define_run
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.indicators.cache import IndicatorCache, caching
from strategies.targets import Plan


@dataclass(frozen=True)
class Job:
    """All that a worker needs to score any candidate. A candidate is a choice of one index into each of the `axes`."""

    strategy: Strategy
    bars: Bars
    first: int | None  # the row on which every account opens, or None for each candidate's own first target
    given_parameters: Mapping[str, Any]  # only those that the user set
    given_rules: Mapping[str, Any]
    seed: int | None
    axes: Mapping[str, list[Any]]  # the values of each setting that varies, which is a parameter or else a rule
    cache: IndicatorCache = field(default_factory=IndicatorCache, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker only the definition of the job, and none of what this process has computed for it."""
        return Job, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def rules(self) -> Rules:
        """The trading rules that the sweep's report describes, with any swept rule at its default."""
        return Rules.of(self.given_rules)

    def settings(self, choice: Sequence[int]) -> dict[str, Any]:
        """Return a candidate's value for each setting that varies."""
        return {name: values[i] for (name, values), i in zip(self.axes.items(), choice, strict=True)}

    def candidate(self, choice: Sequence[int]) -> Run:
        """Return the run that a backtest with this candidate's settings would have."""
        parameters = dict(self.given_parameters)
        rules = dict(self.given_rules)
        for name, value in self.settings(choice).items():
            (parameters if name in self.strategy.parameters else rules)[name] = value
        return define_run(self.strategy, parameters, rules, self.seed)

    def score(self, choices: NDArray[np.int64]) -> NDArray[Any]:
        """Return a `SCORE` for each row of `choices`. Its moments are of the returns above the risk-free rate."""
        scores = np.empty(len(choices), SCORE)
        with caching(self.cache), self.strategy.planning(self.bars) as plan_with:
            for places in self._sharing_rules(choices):
                self._score_group(plan_with, choices, places, scores)
        return scores

    def _sharing_rules(self, choices: NDArray[np.int64]) -> list[NDArray[np.intp]]:
        """Group the rows of `choices` by their trading rules.

        Within a group, candidates with the same last setting come together, so that an indicator that they share
        is still in the processor's cache.
        """
        rules = choices[:, [name not in self.strategy.parameters for name in self.axes]]
        order = np.lexsort([choices[:, -1], *rules.T])
        changes = np.diff(rules[order], axis=0).any(axis=1)
        return np.split(order, np.flatnonzero(changes) + 1)

    def _score_group(
        self, plan_with: Callable[..., Plan], choices: NDArray[np.int64], places: NDArray[np.intp], scores: NDArray[Any]
    ) -> None:
        """Fill in the scores of candidates that differ only in the strategy's parameters.

        No default depends on a parameter, so one `Run` serves them all, with each candidate's parameters put in.
        """
        choice = choices[places[0]]
        try:
            strategy, rules = self.candidate(choice)
            parameters = dict(strategy.parameters)
            varied = [(axis, name, self.axes[name]) for axis, name in enumerate(self.axes) if name in parameters]
            for place, choice in zip(places.tolist(), choices[places].tolist(), strict=True):
                for axis, name, values in varied:
                    parameters[name] = values[choice[axis]]
                if not self._scorer.score(self._plan(plan_with, parameters), rules, scores, place):
                    simulate(strategy.set(parameters), self.bars, rules, self.first)  # which says what is wrong
                    raise InputError(f"{strategy.name} is not repeatable.")
        except InputError as error:
            named = ", ".join(f"{name}={value}" for name, value in self.settings(choice).items())
            raise InputError(f"With {named}: {error}") from error

    def _plan(self, plan_with: Callable[..., Plan], parameters: Mapping[str, Any]) -> Plan:
        """Call the strategy. If it fails, it may have written to a shared indicator, so try again with copies."""
        try:
            return plan_with(parameters)
        except InputError:
            if self.cache.copies:
                raise
            self.cache.copies = True
            return plan_with(parameters)

    @cached_property
    def _scorer(self) -> Scorer:
        """Deposits and series of rates cannot be swept, so any candidate's will do for all."""
        strategy, rules = self.candidate([0] * len(self.axes))
        return Scorer(strategy, self.bars, rules, self.first)

"""Scoring a sweep's candidates: the work that each process or cluster worker does."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.account import Account
from bot.engine.result import ready_row
from bot.engine.rules import Rules
from bot.engine.summary import BLOCKS, scan
from data.bars import Bars
from data.errors import InputError
from strategies.contract import Strategy
from strategies.sharing import Shelf, sharing

# All that is kept of a candidate, however many bars there are.
SCORE = np.dtype(
    [
        ("first", "i8"),
        ("growth", "f8"),
        ("final_equity", "f8"),
        ("max_drawdown", "f8"),
        ("closed_trades", "i8"),
        ("moments", "f8", (3, BLOCKS)),
    ]
)


@dataclass(frozen=True)
class Job:
    strategy: Strategy
    bars: Bars
    rules: Rules
    first: int | None
    axes: Mapping[str, list[Any]]  # the values of each setting that varies: a parameter, or else a rule
    follows_costs: bool  # whether the strategy's `cost_bps` is that of the rules
    shelf: Shelf = field(default_factory=Shelf)

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.strategy, self.bars, self.rules, self.first, self.axes, self.follows_costs)

    def settings(self, choice: list[int]) -> dict[str, Any]:
        return {name: values[i] for (name, values), i in zip(self.axes.items(), choice, strict=True)}

    def candidate(self, choice: list[int]) -> tuple[dict[str, Any], Rules]:
        """Its parameters and its rules."""
        parameters = {**self.strategy.parameters, **self.settings(choice)}
        if len(parameters) == len(self.strategy.parameters):
            return parameters, self.rules
        rules = replace(
            self.rules,
            **{name: parameters.pop(name) for name in self.axes.keys() - self.strategy.parameters.keys()},
        )
        return parameters | ({"cost_bps": rules.cost_bps} if self.follows_costs else {}), rules

    def score(self, choices: NDArray[np.int64]) -> NDArray[Any]:
        strategy, bars, origin = self.strategy, self.bars, self.first or 0
        scores = np.empty(len(choices), SCORE)
        moments, figures = np.empty((len(choices), 3, BLOCKS)), []
        with sharing(self.shelf):
            for choice, blocks in zip(choices.tolist(), moments, strict=True):
                try:
                    parameters, rules = self.candidate(choice)
                    targets = strategy.targets(bars, parameters)
                    first = ready_row(strategy, bars, targets) if self.first is None else self.first
                    account = Account(strategy, bars, rules, first)
                    account.run(first, len(bars), targets)
                except InputError as error:
                    named = ", ".join(f"{name}={value}" for name, value in self.settings(choice).items())
                    raise InputError(f"With {named}: {error}") from error
                equity = account.equity[first:]
                drawdown = scan(equity, first - origin, blocks)
                figures.append(
                    (first, equity[-1] / equity[0], equity[-1] / 100, drawdown, account.book["closed_trades"])
                )
        scores[["first", "growth", "final_equity", "max_drawdown", "closed_trades"]] = figures
        scores["moments"] = moments
        return scores

"""The strategies of a comparison, each under a name of its own and with the parameters meant for it."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bot.research.run import Run, define_run
from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.contract import Strategy
from strategies.loading import StrategyLike, find


def named_runs(
    strategies: Iterable[StrategyLike] | StrategyLike,
    rules: Mapping[str, Any],
    values: Mapping[str, Any],
    seed: int | None,
) -> dict[str, Run]:
    """Define a run for each strategy of a comparison, under a name that is unique.

    A repeated name gets a number: `crossover`, `crossover-2`. A key of `values` such as "fast" sets that parameter in
    every strategy that has it. "crossover.fast" sets it in one, and takes precedence.
    """
    if isinstance(strategies, str | pd.DataFrame | pd.Series) or not isinstance(strategies, Iterable):
        strategies = [strategies]
    listed = list(strategies)
    if not listed:
        raise InputError("Name at least one strategy to compare.")
    named: dict[str, Strategy] = {}
    for strategy in map(find, listed):
        names = itertools.chain([strategy.name], (f"{strategy.name}-{n}" for n in itertools.count(2)))
        named[next(name for name in names if _as_keyword(name) not in map(_as_keyword, named))] = strategy
    own: dict[str, dict[str, Any]] = {name: {} for name in named}
    for key in sorted(values, key=lambda key: "." in key):
        owner, _, parameter = key.rpartition(".")
        for name in _recipients(named, owner, parameter):
            own[name][parameter] = values[key]
    return {name: define_run(strategy, own[name], rules, seed) for name, strategy in named.items()}


def _recipients(named: Mapping[str, Strategy], owner: str, parameter: str) -> list[str]:
    """Return the strategies that a parameter is meant for: `owner` if it is given, or else all that have it."""
    if owner:
        if recipients := [name for name in named if _as_keyword(name) == _as_keyword(owner)]:
            return recipients
        raise unknown_name_error("strategy", owner, named)
    if recipients := [name for name, strategy in named.items() if parameter in strategy.parameters]:
        return recipients
    raise unknown_name_error(
        "parameter", parameter, {name: None for each in named.values() for name in each.parameters}
    )


def _as_keyword(name: str) -> str:
    """Return a strategy's name with underscores for dashes, which is how `--set` passes it on."""
    return name.replace("-", "_")

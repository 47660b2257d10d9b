"""The one definition of a run. The command line, Python, sweeps and paper accounts all get their settings here."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from bot.engine.rules import Rules
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.loading import StrategyLike, find


class Run(NamedTuple):
    """A strategy with a value for each parameter, and the trading rules with every default filled in."""

    strategy: Strategy
    rules: Rules


def define_run(
    strategy: StrategyLike,
    parameters: Mapping[str, Any] | None = None,
    rules: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Run:
    """Complete the settings that a user gave with the defaults, some of which depend on other settings.

    A strategy that has a parameter named `seed`, `cost_bps` or `impact_cash` is told the run's value, unless the
    user set that parameter. Callers must pass only what the user gave: a default that they filled in themselves
    would no longer follow the setting that it depends on.
    """
    check_seed(seed)
    complete = Rules.of(rules or {})
    # A slippage that the user gave is exact, so the strategy has no market impact to allow for.
    impact_cash = complete.cash if complete.slippage_bps is None else 0.0
    known = {"seed": seed, "cost_bps": complete.cost_bps, "impact_cash": impact_cash}
    return Run(find(strategy).offer(known).set(parameters or {}), complete)


def check_seed(seed: object) -> None:
    """Refuse a seed that the command line would refuse too."""
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"seed must be a whole number of 0 or more, not {seed!r}.")

"""A backtest as users run it: checked for look-ahead first, and counted in the trial log after."""

import warnings
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from bot.engine.result import Result, simulate
from bot.engine.rules import Rules
from bot.research.significance import trials
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.loading import StrategyLike, find
from strategies.look_ahead import look_ahead

_passed: WeakKeyDictionary[Bars, set[tuple[Any, str]]] = WeakKeyDictionary()


def backtest(
    strategy: StrategyLike,
    bars: Bars,
    *,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    **rules: Any,
) -> Result:
    """Trade a strategy (a built-in name, "file.py:function" or a function) over the bars.

    `start` is when the account opens; earlier bars still serve as history. `set` gives the strategy's
    parameters. Other keywords are the fields of `Rules`, such as `cash`, `fee_bps` and `stop_loss`.
    """
    terms = Rules.of(rules)
    chosen = configure(strategy, terms, set, seed)
    bars, first = span(bars, start, end)
    if check:
        refuse_look_ahead(chosen, bars)
    result = simulate(chosen, bars, terms, first)
    trials.record(result)
    return result


def configure(
    strategy: StrategyLike, rules: Rules, values: Mapping[str, Any] | None = None, seed: int | None = None
) -> Strategy:
    """The strategy with its parameters. One that takes `seed` or `cost_bps` is told those of the run."""
    return find(strategy).offer({"seed": seed, "cost_bps": rules.cost_bps}).set(values or {})


def span(bars: Bars, start: Any, end: Any) -> tuple[Bars, int | None]:
    """The bars up to `end`, and the row of `start` if one is given."""
    if not isinstance(bars, Bars):
        raise InputError(f"Expected Bars, not a {type(bars).__name__}: use data.load or data.Bars.from_frames.")
    bars = bars.until(end)
    return bars, None if start is None else bars.row_from(start)


def refuse_look_ahead(strategy: Strategy, bars: Bars) -> None:
    """The quick form of `sinnbot check`, once for each user's strategy, its parameters and these bars."""
    if strategy.built_in:
        return
    key = (strategy.function, repr(strategy.parameters))
    if key in _passed.get(bars, ()):
        return
    check = look_ahead(strategy, bars, seconds=1.0, most=12)
    if check.leak and check.repeatable:
        raise InputError(f"{strategy.name} looks ahead: {check.leak}. Its results would be false, so none are given.")
    # A function passed from Python may be a fixed array or a random draw. A file must also work in the daemon.
    if strategy.source and check.leak:
        raise InputError(f"{strategy.name} is not repeatable: {check.leak}. Seed its random numbers.")
    if check.rows and not check.probed:
        why = "is not repeatable" if check.leak else "fails on every shorter history"
        unchecked = f"{strategy.name} {why}, so it cannot be checked for look-ahead."
        if strategy.source:
            raise InputError(unchecked)
        warnings.warn(f"{unchecked} Compute its targets from the bars it is given.", stacklevel=3)
    _passed.setdefault(bars, set()).add(key)

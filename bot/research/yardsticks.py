"""What a strategy should be measured against: doing nothing clever, in an account like its own."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import data
from bot.engine.result import Result, simulate
from bot.engine.rules import Rules
from bot.engine.statistics import metrics
from bot.engine.statistics.summary import Summary, rate_per_period, summarise
from data.bars import Bars, Traded
from sinnbot_runtime.errors import InputError
from strategies.loading import find

Benchmark = str | os.PathLike[str] | Bars


def plain(rules: Rules) -> Rules:
    """The same cash and costs, without the stops, caps and fixed sizes that are part of a strategy."""
    off = ("shares", "stop_loss", "trailing_stop", "take_profit", "max_position", "max_exposure", "halt_drawdown")
    return replace(rules, **dict.fromkeys(off), gross_limit=max(rules.gross_limit, 1.0))  # type: ignore[arg-type]


def plain_run(name: str, among: list[Result]) -> Result:
    """A built-in strategy with its defaults, over the dates of these results; one of them, if it is that already."""
    strategy, rules = find(name), plain(among[0].rules)
    for result in among:
        same = result.strategy.function is strategy.function and result.strategy.parameters == strategy.parameters
        if same and result.rules == rules:
            return result
    return simulate(strategy, among[0].bars, rules, among[0].first)


def at_same_exposure(result: Result, hold: Result) -> Summary:
    """Holding, scaled on every bar at no cost so that its average exposure is the result's. The rest is cash."""
    periods, rules = result.bars.periods_per_year, result.rules
    scale = metrics.ratio(result.statistics["exposure"], hold.statistics["exposure"]) or 0.0
    cash = rate_per_period(rules.interest, periods)
    growth = np.maximum(1 + cash + scale * (metrics.simple_returns(hold.cents) - cash), 0)
    return summarise(np.cumprod(np.append(result.cents[0], growth)), 0, periods, rules.risk_free)


def benchmark_bars(benchmark: Benchmark, bars: Bars, load: Callable[[Any], Bars] = data.load) -> Bars:
    """One of the symbols at hand, or else a source."""
    if isinstance(benchmark, Bars):
        return benchmark
    for symbol in (benchmark, str(benchmark).upper()):
        if symbol in bars.universe.symbols:
            return bars.universe.trading([str(symbol)])
    return load(benchmark)


def held_alongside(benchmark: Bars, like: Result) -> Result:
    """The benchmark bought once and valued at the result's own closes."""
    times, first = like.bars.times, like.first
    if not 0.6 < benchmark.periods_per_year / like.bars.periods_per_year < 1.6:
        raise InputError("The benchmark's bars are not of the same length as the others. Give it at the same interval.")
    priced = np.flatnonzero(~np.isnan(benchmark.close).all(axis=1))
    if not len(priced):
        raise InputError("The benchmark has no prices on these dates.")
    begins, ends = benchmark.times[priced[[0, -1]]]
    slack = np.timedelta64(5, "D")  # another exchange has other holidays
    if begins > times[first] + slack or ends < times[-1] - slack:
        raise InputError(
            f"The benchmark has prices from {begins:%Y-%m-%d} to {ends:%Y-%m-%d}, but the comparison runs from "
            f"{like.bars.label(first)} to {like.bars.label(-1)}. Narrow it with --start and --end."
        )
    # Total-return prices, so that no dividend or split is lost on a date that only the benchmark has.
    close = benchmark.frame(benchmark.close).ffill().reindex(times, method="ffill")
    open_ = benchmark.frame(benchmark.open).reindex(times).fillna(close).to_numpy()
    closes, nothing = close.to_numpy(), np.zeros(close.shape)
    high, low = np.maximum(open_, closes), np.minimum(open_, closes)
    aligned = Bars(times, benchmark.symbols, Traded(open_, high, low, closes, nothing * np.nan, nothing, nothing + 1))
    return simulate(find("hold"), aligned, replace(plain(like.rules), whole_shares=False), first)

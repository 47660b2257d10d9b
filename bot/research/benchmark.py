"""The user's own yardstick: a symbol or a source, bought and held."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import data
from bot.engine.result import Result, simulate
from bot.research.head_to_head import HeadToHead, verdicts_between
from data.bars import Bars, Traded
from data.times import bar_length, length_in_words
from sinnbot_runtime.errors import InputError
from strategies.loading import find

BenchmarkSource = str | os.PathLike[str] | Bars
HOLIDAYS = pd.Timedelta(days=5)  # the longest that another exchange is taken to be shut


def benchmark_bars(source: BenchmarkSource, bars: Bars, load: Callable[[Any], Bars] = data.load) -> Bars:
    """One of the symbols at hand, or else what `load` finds."""
    if isinstance(source, Bars):
        return source
    for symbol in (source, str(source).upper()):
        if symbol in bars.universe.symbols:
            return bars.universe.trading([str(symbol)])
    return load(source)


@dataclass(frozen=True, eq=False)
class Benchmark:
    bars: Bars  # its prices on the run's own rows, up to the last that it covers
    first: int  # the first of those rows that it covers
    dates: str  # of its own prices, in words

    @classmethod
    def of(cls, source: BenchmarkSource, bars: Bars, first: int | None) -> "Benchmark":
        """For a run on `bars` from row `first` on, with which it must share some dates."""
        own = benchmark_bars(source, bars)
        theirs = bar_length(own.timeline.times)
        ours = bar_length(bars.timeline.times)
        if not 0.6 < theirs / ours < 1.6:
            raise InputError(
                f"The benchmark's bars are {length_in_words(theirs)}, and the others are {length_in_words(ours)}. "
                "Give it at the same interval."
            )
        priced = own.times[np.flatnonzero(~np.isnan(own.close).all(axis=1))]
        if not len(priced):
            raise InputError("The benchmark has no prices on these dates.")
        slack = pd.Timedelta(0) if bars.intraday else HOLIDAYS
        begin = 0 if priced[0] <= bars.times[0] + slack else int(bars.times.searchsorted(priced[0]))
        end = len(bars) if priced[-1] >= bars.times[-1] - slack else int(bars.times.searchsorted(priced[-1], "right"))
        notes = tuple(note for note in own.notes if note.message not in bars.warnings)
        aligned = replace(
            _on_times(own, bars.times[:end]), notes=notes, observations=bars.observations, hours=bars.hours
        )
        benchmark = cls(aligned, begin, f"{priced[0]:%Y-%m-%d} to {priced[-1]:%Y-%m-%d}")
        benchmark._refuse_unshared(bars, first or 0)
        return benchmark

    def shares_dates(self, bars: Bars, first: int) -> bool:
        """With a run on `bars` from row `first` on: all of its dates, or enough for one return."""
        whole = self.first <= first and len(self.bars) == len(bars)
        return whole or len(self.bars) - max(self.first, first) >= 2

    def held_beside(self, result: Result) -> Result:
        """Bought when the result's account opens, or as soon after as it has a price."""
        self._refuse_unshared(result.bars, result.first)
        rules = replace(result.rules.for_yardstick(), whole_shares=False)
        return simulate(find("hold"), self.bars, rules, max(self.first, result.first))

    def against(self, result: Result, seed: int) -> HeadToHead:
        own, held = result.strategy.name, self.held_beside(result)
        name = benchmark_name(held)
        if name == own:
            name += " (yardstick)"
        (verdict,) = verdicts_between({own: result, name: held}, [(own, name)], seed, primary=False)
        return HeadToHead(result, held, verdict)

    def _refuse_unshared(self, bars: Bars, first: int) -> None:
        if not self.shares_dates(bars, first):
            raise InputError(
                f"The benchmark has prices from {self.dates}, and the run is from {bars.label(first)} to "
                f"{bars.label(-1)}. They must share some dates."
            )


def benchmark_name(held: Result) -> str:
    return held.bars.symbols[0] if len(held.bars.symbols) == 1 else "benchmark"


def _on_times(bars: Bars, times: pd.DatetimeIndex) -> Bars:
    """At total-return prices, so that no dividend or split is lost on a date that only `bars` has."""
    close = bars.frame(bars.close).ffill().reindex(times, method="ffill")
    open_ = bars.frame(bars.open).reindex(times).fillna(close).to_numpy()
    closes, nothing = close.to_numpy(), np.zeros(close.shape)
    high, low = np.maximum(open_, closes), np.minimum(open_, closes)
    return Bars(times, bars.symbols, Traded(open_, high, low, closes, nothing * np.nan, nothing, nothing + 1))

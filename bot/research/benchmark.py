"""A benchmark is a symbol or source of prices that the user picks, to be bought and held beside a strategy."""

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
# A benchmark that starts or ends this close to a run's ends still covers the run: its exchange may have been shut.
LONGEST_CLOSURE = pd.Timedelta(days=5)


def benchmark_bars(source: BenchmarkSource, bars: Bars, load: Callable[[Any], Bars]) -> Bars:
    """Return the prices that the user means by a benchmark.

    `source` may be `Bars` already, or the name of a symbol in the universe of `bars`. Anything else is passed to
    `load`.
    """
    if isinstance(source, Bars):
        return source
    for symbol in (source, str(source).upper()):
        if symbol in bars.universe.symbols:
            return bars.universe.trading([str(symbol)])
    return load(source)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A benchmark's prices, aligned with the rows of a run so that the two can be compared bar for bar."""

    bars: Bars  # the benchmark's prices on the run's rows, from row 0 to the last row that it covers
    first: int  # the first row of the run that the benchmark covers
    dates: str  # the span of the benchmark's prices before they were aligned, as "DATE to DATE"

    @classmethod
    def of(cls, source: BenchmarkSource, bars: Bars, first: int | None) -> "Benchmark":
        """Load a benchmark and align it with a run on `bars` that starts at row `first`.

        Raise InputError if the benchmark's bars have another interval, or if it shares too few dates with the run.
        """
        loaded = benchmark_bars(source, bars, lambda source: data.load(source, **bars.spelling))
        benchmark_interval = bar_length(loaded.timeline.times)
        run_interval = bar_length(bars.timeline.times)
        if not 0.6 < benchmark_interval / run_interval < 1.6:
            raise InputError(
                f"The benchmark's bars are {length_in_words(benchmark_interval)}, "
                f"and the others are {length_in_words(run_interval)}. Give it at the same interval."
            )
        priced_times = loaded.times[np.flatnonzero(~np.isnan(loaded.close).all(axis=1))]
        if not len(priced_times):
            raise InputError("The benchmark has no prices on these dates.")
        earliest, latest = priced_times[0], priced_times[-1]
        slack = pd.Timedelta(0) if bars.intraday else LONGEST_CLOSURE
        begin = 0 if earliest <= bars.times[0] + slack else int(bars.times.searchsorted(earliest))
        end = len(bars) if latest >= bars.times[-1] - slack else int(bars.times.searchsorted(latest, "right"))
        notes = tuple(note for note in loaded.notes if note.message not in bars.warnings)
        aligned = replace(
            _aligned_to(loaded, bars.times[:end]), notes=notes, observations=bars.observations, hours=bars.hours
        )
        benchmark = cls(aligned, begin, f"{earliest:%Y-%m-%d} to {latest:%Y-%m-%d}")
        benchmark._require_shared_dates(bars, first or 0)
        return benchmark

    def shares_dates(self, bars: Bars, first: int) -> bool:
        """Return whether the benchmark can be compared with a run on `bars` that starts at row `first`.

        The benchmark must cover the whole run, or at least the two rows of it that give one return.
        """
        covers_run = self.first <= first and len(self.bars) == len(bars)
        return covers_run or len(self.bars) - max(self.first, first) >= 2

    def buy_and_hold(self, result: Result) -> Result:
        """Simulate buying and holding the benchmark, with the cash, deposits and costs that `result` had.

        The purchase is made when the result's account opens, or as soon afterwards as the benchmark has a price.
        """
        self._require_shared_dates(result.bars, result.first)
        rules = replace(result.rules.for_yardstick(), whole_shares=False)
        return simulate(find("hold"), self.bars, rules, max(self.first, result.first))

    def against(self, result: Result, seed: int) -> HeadToHead:
        """Compare `result` with holding the benchmark, and test whether the gap between them is more than luck."""
        strategy = result.strategy.name
        held = self.buy_and_hold(result)
        name = benchmark_name(held)
        if name == strategy:
            name += " (yardstick)"
        (verdict,) = verdicts_between({strategy: result, name: held}, [(strategy, name)], seed, primary=False)
        return HeadToHead(result, held, verdict)

    def _require_shared_dates(self, bars: Bars, first: int) -> None:
        """Raise InputError if the benchmark shares too few dates with a run on `bars` that starts at row `first`."""
        if not self.shares_dates(bars, first):
            raise InputError(
                f"The benchmark has prices from {self.dates}, and the run is from {bars.label(first)} to "
                f"{bars.label(-1)}. They must share some dates."
            )


def benchmark_name(held: Result) -> str:
    """Return the name to show for the result of holding a benchmark: its symbol, if it has only one."""
    return held.bars.symbols[0] if len(held.bars.symbols) == 1 else "benchmark"


def _aligned_to(bars: Bars, times: pd.DatetimeIndex) -> Bars:
    """Return a benchmark's bars with one row for each of `times`, carrying the last close over missing dates.

    The new bars hold total-return prices and no events, so that a dividend or split on a date that is not among `times`
    is not lost. They have no volume, and their high and low only span the open and the close.
    """
    close = bars.frame(bars.close).ffill().reindex(times, method="ffill")
    open_ = bars.frame(bars.open).reindex(times).fillna(close).to_numpy()
    closes = close.to_numpy()
    zeros = np.zeros(close.shape)
    high = np.maximum(open_, closes)
    low = np.minimum(open_, closes)
    # The last three fields are the volume (unknown), the dividend (none) and the split ratio (1).
    return Bars(times, bars.symbols, Traded(open_, high, low, closes, zeros * np.nan, zeros, zeros + 1))

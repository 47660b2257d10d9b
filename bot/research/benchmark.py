"""A benchmark is a symbol or source of prices that the user picks, to be bought and held beside a strategy."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import data
from bot.engine.kernel.records import Floats, Indices
from bot.engine.result import Reference, Result, simulate, yardstick
from bot.engine.statistics.metrics import alpha_and_beta
from bot.research.head_to_head import HeadToHead, verdicts_between
from data.bars import Bars, Traded
from data.times import DAY, WEEK, bar_length, length_in_words
from sinnbot_runtime.errors import InputError
from strategies.loading import find

BenchmarkSource = str | os.PathLike[str] | Bars
# A benchmark that starts or ends this close to a run's ends still covers the run: its exchange may have been shut.
LONGEST_CLOSURE = pd.Timedelta(days=5)
# Markets that close together can correlate this much from one day to the next. New York and Tokyo reach 0.3 to 0.4.
USUAL_LAGGED_CORRELATION = 0.15
FEWEST_FOR_A_LAG = 20  # fewer daily returns than this make too few weeks to measure a beta on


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
    priced_times: pd.DatetimeIndex  # the times at which the benchmark had a price before it was aligned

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
        notes = tuple(note for note in loaded.notes if note not in bars.notes)
        aligned = replace(
            _aligned_to(loaded, bars.times[:end]), notes=notes, observations=bars.observations, hours=bars.hours
        )
        benchmark = cls(aligned, begin, priced_times)
        benchmark._require_shared_dates(bars, first or 0)
        return benchmark

    @property
    def dates(self) -> str:
        """The span of the benchmark's own prices, as "DATE to DATE"."""
        return f"{self.priced_times[0]:%Y-%m-%d} to {self.priced_times[-1]:%Y-%m-%d}"

    def shares_dates(self, bars: Bars, first: int) -> bool:
        """Return whether the benchmark can be compared with a run on `bars` that starts at row `first`.

        The benchmark must cover the whole run, or at least the two rows of it that give one return.
        """
        covers_run = self.first <= first and len(self.bars) == len(bars)
        return covers_run or len(self.bars) - max(self.first, first) >= 2

    def buy_and_hold(self, result: Result) -> Result:
        """Simulate buying and holding the benchmark, with the cash, deposits and costs that `result` had.

        The purchase is made when the result's account opens, or as soon afterwards as the benchmark has a price.
        The returned result has itself as its `reference`, ready for measuring the alpha and beta of other accounts.
        """
        self._require_shared_dates(result.bars, result.first)
        rules = replace(result.rules.for_yardstick(), whole_shares=False)
        held = simulate(find("hold"), self.bars, rules, max(self.first, result.first))
        return replace(held, reference=self._reference(held, result))

    def against(self, result: Result, seed: int) -> HeadToHead:
        """Compare `result` with holding the benchmark, and test whether the gap between them is more than luck."""
        strategy = result.strategy.name
        held = self.buy_and_hold(result)
        name = benchmark_name(held)
        if name == strategy:
            name += " (yardstick)"
        (verdict,) = verdicts_between({strategy: result, name: held}, [(strategy, name)], seed, primary=False)
        return HeadToHead(result, held, verdict)

    def _reference(self, held: Result, result: Result) -> Reference:
        """Return the benchmark's account `held` as the reference for alpha and beta of accounts like `result`.

        Returns are compared between the closes that both sides really have, and not those that were carried over a
        missing date. If the two markets close hours apart, the same news reaches their daily bars on different dates,
        so only the last shared close of each week is used.
        """
        bars = result.bars
        is_shared = bars.times.isin(self.priced_times) & ~np.isnan(bars.traded.close).all(axis=1)
        rows = held.first + np.flatnonzero(is_shared[held.first : len(self.bars)])
        is_daily = bar_length(bars.timeline.times) == DAY
        is_weekly = is_daily and (self._has_other_holidays(bars) or _moves_a_day_apart(held, result, rows))
        if is_weekly:
            weeks = WEEK.number(bars.timeline.times[rows])
            ends_week = np.diff(weeks, append=math.inf) > 0
            rows = np.union1d(rows[:1], rows[ends_week])
        return Reference(benchmark_name(held), held.excess_returns(rows), rows, is_weekly)

    def _has_other_holidays(self, bars: Bars) -> bool:
        """Return whether the benchmark and a symbol of `bars` are on different exchanges, to judge by their dates.

        They are if the run has a date that the benchmark skips, and a symbol skips a date that the benchmark has. Dates
        that are missing on one side only are gaps in a file.
        """
        times = self.priced_times
        if bars.times[bars.times.slice_indexer(times[0], times[-1])].isin(times).all():
            return False
        has_bar = bars.frame(~np.isnan(bars.traded.close)).reindex(times, fill_value=False).to_numpy()
        return bool((has_bar[:-2] & ~has_bar[1:-1] & has_bar[2:]).any())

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


def _moves_a_day_apart(held: Result, result: Result, rows: Indices) -> bool:
    """Return whether a run's market follows the benchmark's account `held` by a day, or leads it, on these rows.

    This shows closes that are hours apart where the dates do not. The market is the run's passive yardstick, so that
    every strategy on the same bars gets the same answer.
    """
    passive = simulate(yardstick(result.bars), result.bars, result.rules.for_yardstick(), result.first)
    ours = passive.excess_returns(rows)
    theirs = held.excess_returns(rows)
    beta = alpha_and_beta(ours, theirs, years=1)["beta"]
    if beta is None or len(ours) < FEWEST_FOR_A_LAG:
        return False
    unexplained = ours - beta * theirs
    limit = USUAL_LAGGED_CORRELATION + 2 / math.sqrt(len(ours))  # a correlation's standard error is 1 / √n
    return _correlates(unexplained[1:], theirs[:-1], limit) or _correlates(unexplained[:-1], theirs[1:], limit)


@np.errstate(all="ignore")
def _correlates(a: Floats, b: Floats, limit: float) -> bool:
    """Return whether two arrays' correlation, of either sign, is over `limit`. A constant array has none."""
    return bool(abs(np.corrcoef(a, b)[0, 1]) > limit)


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

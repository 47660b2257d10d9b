"""`bot.analyze` asks whether a signal predicts anything: whether symbols with higher scores go on to earn more."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from bot.engine.rules import Rules
from bot.research.caveats import caveats_for
from bot.research.ranking import LEAST_TO_RANK, quantile_groups, rank_correlations, returns_from_next_open
from bot.research.run import define_run
from bot.research.setup import refuse_look_ahead, span
from bot.research.significance import trials
from bot.research.significance.deflated_sharpe import CONFIDENCE, logged_trials
from bot.research.significance.newey_west import usual_window, variance_of_sum
from bot.research.wording import counted
from data.bars import Bars, Matrix, WatchSources
from data.members import MembersSource
from data.readers.series import SeriesSources
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.eligibility import Mask
from strategies.loading import StrategyLike

HORIZONS = (1, 5, 20)  # the numbers of bars over which returns are measured
DELAYS = (1, 2, 3, 5, 10, 20)  # the single later bars on which the decay is measured
LEAST_ROWS = 60  # A signal needs this many rows with an outcome at the longest horizon.
MOST_QUANTILES = 20
WINDOW_IN_HORIZONS = 5  # Standard errors allow for correlation over this many horizons. Fewer make them too small.
LEAST_WINDOWS = 2  # An interval needs a record that is this many such windows long.
BYTES_PER_CELL = 60
LOGGED_AS = "signal: "  # This goes before a signal's name in the trial log.


class MeanTest(NamedTuple):
    """A mean's 95% interval, and the chance that luck alone would put the mean as far from 0."""

    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """How well a signal's scores foretold the returns from the next open. Each table has a column for each horizon."""

    signal: Strategy
    bars: Bars
    scores: Matrix
    scored: Mask  # the cells that count: members with a bar and a score, on rows that have enough of them
    quantiles: int
    signals_tried: int  # on these prices, this one included

    @property
    def first(self) -> int:
        """The first row whose scores count."""
        return int(self.scored.any(axis=1).argmax())

    @cached_property
    def ic_by_bar(self) -> pd.DataFrame:
        """Each row's rank correlation of the scores with the returns that followed, or NaN if it has none."""
        return pd.DataFrame({held: self._correlations(each) for held, each in self._returns.items()}, self.bars.times)

    @property
    def ic(self) -> dict[int, float]:
        """The mean rank correlation, or information coefficient, at each horizon."""
        return {held: float(self.ic_by_bar[held].mean()) for held in HORIZONS}

    @property
    def ic_intervals(self) -> dict[int, tuple[float, float] | None]:
        """The 95% interval of each mean rank correlation, or None where the record is too short for the horizon."""
        return {held: (test.low, test.high) if test else None for held, test in self._tests.items()}

    @property
    def by_year(self) -> pd.DataFrame:
        """The mean rank correlations of each year."""
        return self.ic_by_bar.groupby(self.bars.times.year).mean().dropna(how="all").rename_axis("year")

    @cached_property
    def decay(self) -> dict[int, float]:
        """The mean rank correlation with the return of one later bar alone. Bar 1 is the one from the next open."""
        returns = (returns_from_next_open(self.bars, 1, self.scored, delay=bar - 1) for bar in DELAYS)
        return {bar: float(np.nanmean(self._correlations(each))) for bar, each in zip(DELAYS, returns, strict=True)}

    @property
    def by_quantile(self) -> pd.DataFrame:
        """The mean return of each quantile, above that of all the scored symbols. Quantile 1 has the lowest scores."""
        return pd.DataFrame({held: each.mean() for held, each in self._quantile_returns.items()}).rename_axis(
            "quantile"
        )

    @property
    def spread(self) -> dict[int, float]:
        """The mean return of the top quantile less that of the bottom one, before costs.

        If ties leave one of those empty, the nearest quantile that has symbols stands in.
        """
        return {
            held: float((each.ffill(axis=1).iloc[:, -1] - each.bfill(axis=1).iloc[:, 0]).mean())
            for held, each in self._quantile_returns.items()
        }

    @cached_property
    def turnover(self) -> pd.DataFrame:
        """The share of the symbols in the `top` and the `bottom` quantile that were not there one horizon before."""
        groups = self._groups[self.scored.any(axis=1)]
        ends = {
            "top": groups == groups.max(axis=1, keepdims=True),
            "bottom": groups == groups.min(axis=1, keepdims=True, where=groups > 0, initial=MOST_QUANTILES),
        }
        return pd.DataFrame({held: {end: _share_new(each, held) for end, each in ends.items()} for held in HORIZONS})

    @property
    def break_even_bps(self) -> dict[int, float | None]:
        """The cost of each purchase or sale, in basis points, that would use up the whole `spread`.

        It is for buying the top quantile and selling the bottom one short, afresh after each horizon. It is 0 if the
        spread is a loss, and None if the quantiles never change.
        """
        traded = (
            2 * self.turnover.sum()
        )  # Each symbol that joins a quantile is one trade, and each that leaves another.
        return {held: 1e4 * max(gain, 0) / traded[held] if traded[held] else None for held, gain in self.spread.items()}

    @property
    def chance_of_luck(self) -> float:
        """The chance that luck would give some signal that was tried so clear a result, at one of the horizons.

        It is an upper limit, by Bonferroni's rule.
        """
        return min(1.0, self._clearest[1].p_value * len(HORIZONS) * self.signals_tried)

    @property
    def has_edge(self) -> bool:
        """Whether the rank correlation is too far from 0, in either direction, to be luck."""
        return self.chance_of_luck < 1 - CONFIDENCE

    @property
    def sentence(self) -> str:
        """The verdict in words: whether the signal predicts returns or could be luck, and what a trade may cost."""
        held, _ = self._clearest
        finding = f"Its clearest rank correlation is {self.ic[held]:+.4f}, over {counted(held, 'bar')}"
        tried = f"after {counted(self.signals_tried, 'signal')} tried on these prices"
        if not self.has_edge:
            return f"{self.signal.name} shows no clear edge. {finding}, and {tried} that could be luck."
        evidence = f"{finding}, and {tried} that is unlikely to be luck."
        if self.ic[held] < 0:
            return f"{self.signal.name} ranks returns in reverse: low scores did better. {evidence}"
        cost = self.break_even_bps[held]
        if cost == 0:
            evidence += " But its top quantile earned no more than its bottom one, even before costs."
        elif cost:
            evidence += f" At that horizon, a cost of {cost:.1f} bp on each trade would use up the edge."
        return f"{self.signal.name} ranks returns better than chance. {evidence}"

    @property
    def caveats(self) -> list[str]:
        """Sentences that give reasons to doubt this result, which its figures cannot show."""
        return caveats_for(self.signal, self.bars, self.first)

    def __repr__(self) -> str:
        return f"<Analysis: {self.sentence}>"

    @cached_property
    def _returns(self) -> dict[int, Matrix]:
        """The return from the next open that followed each score, for each horizon."""
        return {held: returns_from_next_open(self.bars, held, self.scored) for held in HORIZONS}

    @cached_property
    def _groups(self) -> NDArray[np.int8]:
        """The quantile of each score within its row, or 0 for a cell that does not count."""
        return quantile_groups(self.scores, self.scored, self.quantiles)

    @cached_property
    def _quantile_returns(self) -> dict[int, pd.DataFrame]:
        """For each horizon, a table of each quantile's return on each row, above that of all the row's symbols."""
        return {held: _excess_by_group(each, self._groups, self.quantiles) for held, each in self._returns.items()}

    @cached_property
    def _tests(self) -> dict[int, MeanTest | None]:
        """For each horizon, the test of whether the mean rank correlation differs from 0."""
        return {held: _test_mean(self.ic_by_bar[held].dropna().to_numpy(), held) for held in HORIZONS}

    @property
    def _clearest(self) -> tuple[int, MeanTest]:
        """The horizon whose rank correlation is least likely to be luck, with its test."""
        return min(((held, test) for held, test in self._tests.items() if test), key=lambda each: each[1].p_value)

    def _correlations(self, returns: Matrix) -> Matrix:
        """Return each row's rank correlation of the scores with these returns, among the symbols that have one."""
        return rank_correlations(self.scores, returns, ~np.isnan(returns))


def analyze(
    signal: StrategyLike,
    bars: Bars,
    *,
    start: Any = None,
    end: Any = None,
    quantiles: int = 5,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
) -> Analysis:
    """Test a function (or "file.py:function") that takes bars and returns a score for each bar and symbol.

    `start` is the first bar whose scores count, and `quantiles` is the number of groups that each bar's symbols are
    dealt into by score. The other keywords are as in `backtest`.
    """
    if not (isinstance(quantiles, int | np.integer) and 2 <= quantiles <= MOST_QUANTILES):
        raise InputError(f"quantiles must be a whole number from 2 to {MOST_QUANTILES}, not {quantiles!r}.")
    strategy = define_run(signal, set, seed=seed).strategy
    bars, first = span(bars, start, end, members, series, watch)
    memory.require(BYTES_PER_CELL * math.prod(bars.traded.shape), f"An analysis of {len(bars.symbols):,} symbols")
    plan = strategy.plan(bars)
    if plan.signals:
        raise InputError(f"{strategy.name} places orders. A signal returns a score for each bar and symbol.")
    scores = plan.targets.copy("F")  # The look-ahead check calls the function again, and it may reuse its array.
    scored = _scored_cells(strategy.name, scores, bars, first, max(quantiles, LEAST_TO_RANK))
    if check:
        refuse_look_ahead(strategy, bars)
    analysis = Analysis(strategy, bars, scores, scored, quantiles, _count_trial(strategy, bars))
    if (rows := analysis.ic_by_bar[HORIZONS[-1]].count()) < LEAST_ROWS:
        raise InputError(
            f"Too little history: {strategy.name} needs scores on {LEAST_ROWS} bars that are followed by "
            f"{HORIZONS[-1] + 1} more, and has them on {rows}."
        )
    return analysis


def _scored_cells(name: str, scores: Matrix, bars: Bars, first: int | None, least: int) -> Mask:
    """Return the cells whose scores count: those of members with a bar, from row `first` on.

    A row counts only if it has `least` such scores that are not all equal. If no row does, raise an error.
    """
    if len(bars.symbols) < least:
        raise InputError(f"Too few symbols: it takes {least} to rank them, and there are {len(bars.symbols)}.")
    scored = np.isfinite(scores) & bars.members & ~np.isnan(bars.traded.close)
    scored[: first or 0] = False
    scored[scored.sum(axis=1) < least] = False
    if not scored.any():
        raise InputError(f"{name} never has a score for {least} symbols on one bar. Its warm-up may be too long.")
    scored[scores.min(axis=1, where=scored, initial=np.inf) == scores.max(axis=1, where=scored, initial=-np.inf)] = (
        False
    )
    if not scored.any():
        raise InputError(f"{name} gives every symbol the same score, so it puts them in no order.")
    return np.asarray(scored)


def _count_trial(signal: Strategy, bars: Bars) -> int:
    """Add a signal to the trial log, and return how many different signals have now been tried on these prices."""
    trials.record_many(replace(signal, name=LOGGED_AS + signal.name), bars, Rules(), {}, [None])
    tried = logged_trials(bars, LOGGED_AS)
    return max(tried.count, 1) if tried else 1


def _test_mean(values: Matrix, held: int) -> MeanTest | None:
    """Test whether the mean of a series differs from 0, or return None if the series is too short to tell.

    Each value comes from returns over `held` bars, so neighbouring values overlap and count for less.
    """
    count = len(values)
    window = max(WINDOW_IN_HORIZONS * held, usual_window(count))
    if count < LEAST_WINDOWS * window:
        return None
    mean = float(values.mean())
    error = math.sqrt(variance_of_sum(values - mean, window) / (count * (count - window)))
    degrees_of_freedom = count / window
    margin = float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)) * error
    return MeanTest(mean - margin, mean + margin, float(2 * stdtr(degrees_of_freedom, -abs(mean) / max(error, 1e-12))))


def _excess_by_group(returns: Matrix, groups: NDArray[np.int8], count: int) -> pd.DataFrame:
    """Return a table of the mean return of groups 1 to `count` on each row, less the mean of all the row's returns.

    An empty group gets NaN, and rows without returns are left out.
    """
    known = ~np.isnan(returns)
    keys = (groups + (count * np.arange(len(groups)) - 1)[:, None])[known]
    sums, sizes = (np.bincount(keys, each, count * len(groups)).reshape(-1, count) for each in (returns[known], None))
    means = pd.DataFrame(sums / np.where(sizes > 0, sizes, np.nan), columns=range(1, count + 1))
    return means.sub(sums.sum(axis=1) / np.maximum(sizes.sum(axis=1), 1), axis=0).dropna(how="all")


def _share_new(in_group: Mask, rows: int) -> float:
    """Return the mean share of a group that was not in it `rows` rows before. The mask is `time × symbol`."""
    now = in_group[rows:]
    return float(np.mean(np.count_nonzero(now & ~in_group[:-rows], axis=1) / np.count_nonzero(now, axis=1)))

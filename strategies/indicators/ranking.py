"""This module ranks symbols against each other on each row, allowing for markets that are open at different times."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers
from strategies.constants import TOLERANCE
from strategies.context import current_bars
from strategies.eligibility import DAYS_TO_DELISTING, Mask, as_of_last_bar, eligible
from strategies.indicators.pandas_support import with_labels_of

LONG_WEEKEND = 4  # symbols whose first bars are at most this many days apart are taken to have started together


def rank(values: ArrayLike, bars: Bars | None = None) -> Matrix:
    """Return each symbol's rank among the members that have a score on that row, from 0 (lowest) to 1 (highest).

    `values` holds the scores, as `time × symbol`. Tied symbols share a rank, and a symbol with no rival gets 0.5.

    A symbol whose market is shut keeps its last score. To know when that is, `rank` needs the `bars` that the scores
    belong to. Inside a strategy it uses the strategy's bars unless you pass others.
    """
    scores, _ = _competing_scores(values, bars)
    places: Matrix = pd.DataFrame(scores).rank(axis=1).to_numpy()
    others: Matrix = np.isfinite(places).sum(axis=1, keepdims=True) - 1
    return with_labels_of(values, np.where(others > 0, (places - 1) / np.maximum(others, 1), places / 2))


def top_k(values: ArrayLike, k: int, bars: Bars | None = None) -> Matrix:
    """Return 1 for the `k` members with the highest scores on each row, and 0 for the rest.

    `values` holds the scores, as `time × symbol`. Symbols that tie for the last place share it, and a row without any
    score is NaN.

    A symbol whose market is shut keeps its last score, as in `rank`. If it was picked it also keeps its place, because
    it cannot be sold. Inside a strategy, `bars` defaults to the strategy's bars.
    """
    if not (k >= 1 and k % 1 == 0):
        raise InputError(f"top_k needs a whole number of symbols, at least 1, not {k!r}.")
    scores, shut = _competing_scores(values, bars)
    missing = np.isnan(scores)
    place = min(int(k), scores.shape[1])
    cutoff = np.partition(np.where(missing, -np.inf, scores), -place, axis=1)[:, [-place]]
    higher = scores > cutoff
    tied = scores == cutoff
    share_of_tie = (k - higher.sum(axis=1, keepdims=True)) / np.maximum(tied.sum(axis=1, keepdims=True), 1)
    picks = np.asfortranarray(np.where(tied, np.minimum(share_of_tie, 1), higher))
    if shut.any():
        _keep_shut_picks(picks, scores, shut, np.flatnonzero(shut.any(axis=1)), float(k))
    # A symbol without a score gets 0, even if it was picked before. A row without any score is still warming up.
    picks[missing.all(axis=1)] = np.nan
    return with_labels_of(values, picks)


def _competing_scores(values: ArrayLike, bars: Bars | None) -> tuple[Matrix, Mask]:
    """Return the scores to rank on each row, and a mask of the scores that belong to a symbol whose market is shut.

    A symbol without a bar keeps its last score, and one that is not eligible gets NaN. If the scores cannot be matched
    to `bars`, or to the running strategy's bars, they are returned as they are.
    """
    scores = as_numbers(values)
    match = _match_symbols(values, scores.shape, current_bars() if bars is None else bars)
    if match is None:
        if bars is not None:
            raise InputError(f"The scores have shape {scores.shape}, but the bars have {bars.traded.shape}.")
        return scores, np.zeros(scores.shape, bool)
    market, columns = match
    close = market.traded.close[:, columns]
    has_bar = ~np.isnan(close)
    counted = eligible(market)[:, columns]
    scores = as_of_last_bar(scores, close)
    np.copyto(scores, np.nan, where=~counted)
    first = _first_fair_row(~np.isnan(scores), has_bar, counted, day_numbers(market.times))
    scores[:first] = np.nan
    return scores, np.asfortranarray(~has_bar & ~np.isnan(scores))


def _first_fair_row(has_score: Mask, has_bar: Mask, counted: Mask, day: NDArray[np.int64]) -> int:
    """Return the first row on which it is fair to rank the symbols. The masks are `time × symbol`.

    A market that never shuts fills an indicator's window first, and would win for lack of rivals. So ranking waits for
    the symbols that started with the first scorer and fell behind by being shut, until each has a score or as many
    bars as that scorer needed. A symbol that seldom trades could hold up the rest for years, so the wait is limited
    to the length of the first warm-up, or to 30 days if that is more.
    """
    first = int(has_score.any(axis=1).argmax())
    leaders = has_score[first]
    if not leaders.any():
        return 0
    listing_row = has_bar[: first + 1].argmax(axis=0)
    bars_seen = has_bar[: first + 1].sum(axis=0)
    start_day = day[listing_row[leaders]].min()
    bars_needed = bars_seen[leaders].min()
    was_shut = bars_seen <= first - listing_row
    behind = was_shut & counted[first] & (day[listing_row] <= start_day + LONG_WEEKEND)
    has_scored = np.logical_or.accumulate(has_score[:, behind])
    warming_up = counted[:, behind] & ~has_scored & (has_bar[:, behind].cumsum(axis=0) < bars_needed)
    deadline = day[first] + max(day[first] - start_day, DAYS_TO_DELISTING)
    waiting = warming_up.any(axis=1) & (day < deadline)
    return first + int(np.logical_and.accumulate(waiting[first:]).sum())


def _match_symbols(
    values: ArrayLike, shape: tuple[int, ...], bars: Bars | None
) -> tuple[Bars, list[int] | slice] | None:
    """Find which symbols the score columns in `values` stand for, and return the bars and the columns of those symbols.

    The bars are either `bars` or their whole universe. A DataFrame is matched by its column labels, and anything else
    by its `shape`. Return None if nothing matches.
    """
    if bars is None or len(shape) != 2 or shape[0] != len(bars):
        return None
    for market in (bars, bars.universe):
        if isinstance(values, pd.DataFrame) and set(values.columns) <= set(market.symbols):
            return market, [market.symbols.index(symbol) for symbol in values.columns]
    for market in (bars, bars.universe):
        if shape[1] == len(market.symbols):
            return market, slice(None)
    return None


@compiled(nogil=True)
def _keep_shut_picks(picks: Matrix, scores: Matrix, shut: Mask, rows: NDArray[np.intp], k: float) -> None:
    """Change the picks of `top_k` in place, so that a symbol whose market is shut keeps the place that it last held.

    Such a symbol cannot be sold. To keep the total of each of the `rows` at `k`, the other picks give up their places,
    the lowest score first, and tied symbols in equal proportion. The arrays are `time × symbol`.
    """
    symbols = range(picks.shape[1])
    kept = np.zeros(picks.shape[1])  # the share of a place that each shut symbol held on its last bar
    for row in rows:
        excess = -k
        for j in symbols:
            if not shut[row, j]:
                kept[j] = 0.0
            elif not shut[row - 1, j]:
                kept[j] = picks[row - 1, j]
            picks[row, j] = max(picks[row, j], kept[j])
            excess += picks[row, j]
        while excess > TOLERANCE:
            lowest = np.inf  # the lowest score of a symbol that can give something up
            spare = 0.0  # how much the symbols with that score can give up
            for j in symbols:
                if picks[row, j] > kept[j] and scores[row, j] < lowest:
                    lowest = scores[row, j]
                    spare = 0.0
                if scores[row, j] == lowest:
                    spare += picks[row, j] - kept[j]
            share_left = 0.0 if spare <= excess + TOLERANCE else 1 - excess / spare
            for j in symbols:
                if scores[row, j] == lowest:
                    picks[row, j] = kept[j] + (picks[row, j] - kept[j]) * share_left
            excess = excess - spare if spare else 0.0

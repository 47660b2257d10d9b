"""Comparing symbols with each other, fairly to those that keep other hours."""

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
from strategies.indicators.labels import with_labels_of

LONG_WEEKEND = 4  # days


def rank(values: ArrayLike, bars: Bars | None = None) -> Matrix:
    """Each symbol's place among the members with a score on that row: 0 is lowest, 1 highest, and ties share.

    A symbol whose market is shut keeps its last score. That takes the `bars`, which inside a strategy are its own.
    """
    scores, _ = _competing_scores(values, bars)
    places: Matrix = pd.DataFrame(scores).rank(axis=1).to_numpy()
    others: Matrix = np.isfinite(places).sum(axis=1, keepdims=True) - 1
    return with_labels_of(values, np.where(others > 0, (places - 1) / np.maximum(others, 1), places / 2))


def top_k(values: ArrayLike, k: int, bars: Bars | None = None) -> Matrix:
    """1 for the `k` highest members on each row and 0 for the rest. Symbols tied for the last place share it.

    A symbol whose market is shut keeps its last score, as in `rank`. It cannot be sold, so it keeps its place too.
    """
    if not (k >= 1 and k % 1 == 0):
        raise InputError(f"top_k needs a whole number of symbols, at least 1, not {k!r}.")
    scores, shut = _competing_scores(values, bars)
    missing = np.isnan(scores)
    place = min(int(k), scores.shape[1])
    cutoff = np.partition(np.where(missing, -np.inf, scores), -place, axis=1)[:, [-place]]
    higher, tied = scores > cutoff, scores == cutoff
    left = (k - higher.sum(axis=1, keepdims=True)) / np.maximum(tied.sum(axis=1, keepdims=True), 1)
    picks = np.asfortranarray(np.where(tied, np.minimum(left, 1), higher))
    if shut.any():
        _keep_places(picks, scores, shut, np.flatnonzero(shut.any(axis=1)), float(k))
    # A symbol without a score is not picked, even if it was before; a row without any is not ready.
    picks[missing.all(axis=1)] = np.nan
    return with_labels_of(values, picks)


def _competing_scores(values: ArrayLike, bars: Bars | None) -> tuple[Matrix, Mask]:
    """The scores to compare on each row, and which of them belong to a market that is shut."""
    scores = as_numbers(values)
    if bars is None:
        found = _symbols_of(values, scores.shape, current_bars())
    elif not (found := _symbols_of(values, scores.shape, bars)):
        raise InputError(f"The scores have shape {scores.shape}, but the bars have {bars.traded.close.shape}.")
    if not found:
        return scores, np.zeros(scores.shape, bool)
    owner, columns = found
    close = owner.traded.close[:, columns]
    scores = as_of_last_bar(scores, close)
    present, counted = ~np.isnan(close), eligible(owner)[:, columns]
    np.copyto(scores, np.nan, where=~counted)
    scores[: _fair_start(~np.isnan(scores), present, counted, day_numbers(owner.times))] = np.nan
    return scores, np.asfortranarray(~present & ~np.isnan(scores))


def _fair_start(scored: Mask, present: Mask, counted: Mask, day: NDArray[np.int64]) -> int:
    """The first row to rank. A market that never shuts fills its window first, and would win for lack of rivals.

    So wait for those that began with it and are behind for having been shut, until they have a score or as many bars.
    A symbol that seldom trades could hold up the rest for years: wait only as long as the warm-up took, or 30 days.
    """
    first = int(scored.any(axis=1).argmax())
    if not scored[first].any():
        return 0
    listing, bars_seen = present[: first + 1].argmax(axis=0), present[: first + 1].sum(axis=0)
    began, needed = day[listing[scored[first]]].min(), bars_seen[scored[first]].min()
    was_shut = bars_seen <= first - listing
    behind = was_shut & counted[first] & (day[listing] <= began + LONG_WEEKEND)
    has_scored = np.logical_or.accumulate(scored[:, behind])
    warming_up = counted[:, behind] & ~has_scored & (present[:, behind].cumsum(axis=0) < needed)
    waiting = warming_up.any(axis=1) & (day < day[first] + max(day[first] - began, DAYS_TO_DELISTING))
    return first + int(np.logical_and.accumulate(waiting[first:]).sum())


def _symbols_of(values: ArrayLike, shape: tuple[int, ...], bars: Bars | None) -> tuple[Bars, list[int] | slice] | None:
    """The bars and the columns of them that scores are for: by their labels, or else by their shape."""
    if bars is None or len(shape) != 2 or shape[0] != len(bars):
        return None
    for owner in (bars, bars.universe):
        if isinstance(values, pd.DataFrame) and set(values.columns) <= set(owner.symbols):
            return owner, [owner.symbols.index(symbol) for symbol in values.columns]
    for owner in (bars, bars.universe):
        if shape[1] == len(owner.symbols):
            return owner, slice(None)
    return None


@compiled(nogil=True)
def _keep_places(picks: Matrix, scores: Matrix, shut: Mask, rows: NDArray[np.intp], k: float) -> None:
    """Give shut symbols back what they held on their last bar, at the cost of the lowest of the other picks."""
    symbols = range(picks.shape[1])
    kept = np.zeros(picks.shape[1])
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
            lowest, spare = np.inf, 0.0
            for j in symbols:
                if picks[row, j] > kept[j] and scores[row, j] < lowest:
                    lowest, spare = scores[row, j], 0.0
                if scores[row, j] == lowest:
                    spare += picks[row, j] - kept[j]
            share_left = 0.0 if spare <= excess + TOLERANCE else 1 - excess / spare
            for j in symbols:
                if scores[row, j] == lowest:
                    picks[row, j] = kept[j] + (picks[row, j] - kept[j]) * share_left
            excess = excess - spare if spare else 0.0

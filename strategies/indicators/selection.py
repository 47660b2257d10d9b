"""From indicators to targets: when to be in, which symbols to pick, and how often to change them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError, unknown
from strategies.tolerance import TOLERANCE

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
PATIENCE = 2


def above(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 where `a` is above `b`, 0 where it is not, and NaN where either is NaN."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
        a, b = (side.copy("F") for side in np.broadcast_arrays(a, b))
    result, a, b = np.empty(a.shape, order="F"), a.ravel("F"), b.ravel("F")
    a.flags.writeable = b.flags.writeable = False  # one array type, one compilation
    _above(a, b, result.ravel("F"))
    return result


def below(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 where `a` is below `b`, 0 where it is not, and NaN where either is NaN."""
    return above(b, a)


def between(enter: ArrayLike, leave: ArrayLike) -> Matrix:
    """1 from each row where `enter` is true until one where `leave` is, else 0. Leaving wins a tie."""
    enter, leave = np.asarray(enter, dtype=float), np.asarray(leave, dtype=float)
    events = np.where(leave > 0, 0.0, np.where(enter > 0, 1.0, np.nan))
    state = pd.DataFrame(events).ffill().fillna(0.0).to_numpy().reshape(events.shape)
    return np.where(np.isnan(enter + leave), np.nan, state)


def rank(values: ArrayLike) -> Matrix:
    """Each symbol's place among those with a number on that row: 0 is lowest, 1 highest, and ties share."""
    places: Matrix = pd.DataFrame(np.asarray(values)).rank(axis=1).to_numpy()
    others: Matrix = np.isfinite(places).sum(axis=1, keepdims=True) - 1
    return np.where(others > 0, (places - 1) / np.maximum(others, 1), places / 2)


def top_k(values: ArrayLike, k: int) -> Matrix:
    """1 for the `k` highest on each row and 0 for the rest. Symbols tied for the last place share it."""
    if not (k >= 1 and k % 1 == 0):
        raise InputError(f"top_k needs a whole number of symbols, at least 1, not {k!r}.")
    scores = np.asarray(values, dtype=float)
    missing = np.isnan(scores)
    place = min(int(k), scores.shape[1])
    bar = np.partition(np.where(missing, -np.inf, scores), -place, axis=1)[:, [-place]]
    higher, tied = scores > bar, scores == bar
    left = (k - higher.sum(axis=1, keepdims=True)) / np.maximum(tied.sum(axis=1, keepdims=True), 1)
    picks = np.where(tied, np.minimum(left, 1), higher)
    # A symbol without a score is not picked, even if it was before; a row without any is not ready.
    return np.where(missing.all(axis=1, keepdims=True), np.nan, picks)


def rebalance(targets: ArrayLike, bars: Bars, every: str = "month") -> Matrix:
    """Take the targets of the first bar of each day, week, month, quarter or year, and keep them until the next.

    It waits up to two rows for a symbol that is on holiday. One that is away for longer gets no weight.
    """
    if every not in PERIODS:
        raise unknown("period", every, PERIODS)
    period = bars.times.to_period(PERIODS[every]).astype("int64").to_numpy()
    present = ~np.isnan(bars.close)
    expected = np.zeros(present.shape, bool, order="F")
    for back in range(1, PATIENCE + 1):
        expected[back:] |= present[:-back]
    complete = np.append((present | ~expected).all(axis=1), [True] * PATIENCE)
    starts = np.flatnonzero(np.diff(period, prepend=period[0] - 1))
    waits = np.stack([complete[starts + wait] for wait in range(PATIENCE)] + [np.ones(len(starts), bool)])
    rows = starts + waits.argmax(axis=0) * (every != "day")
    rows = rows[rows < len(bars)]
    taken = np.asarray(targets, dtype=float).reshape(len(bars), -1)[rows]
    taken = np.where(present[rows] | np.isnan(taken).all(axis=1, keepdims=True), taken, 0.0)
    latest = np.searchsorted(np.maximum.accumulate(rows), np.arange(len(bars)), "right")
    return np.vstack([np.full(taken.shape[1], np.nan), taken])[latest]


@compiled(nogil=True, allocates=False)
def _above(a: Matrix, b: Matrix, out: Matrix) -> None:
    for i in range(len(out)):
        gap = a[i] - b[i]
        is_above = 1.0 if gap > abs(b[i]) * TOLERANCE or gap == np.inf else 0.0
        out[i] = np.nan if np.isnan(gap) else is_above

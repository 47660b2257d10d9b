"""A vendor's copy of a symbol's bars, put into the units of those that we hold.

The result always has the copy's total return from bar to bar, which is what makes the books heal. What is left to
choose is the unit. A vendor that lists its events needs none: we hold just what it says. One that divides its past
prices at each event leaves our price / its price, the level, stepping down to 1, and each step is an event.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, MONEY, PRICES, SPLIT, VOLUME, Adjustment, Floats, History, later
from data.quality.revisions import NOISE, simple_ratio

_LARGEST_DIVIDEND = 1.2  # a greater step is taken for a split
_MOST_ROUNDING = 2e-3
_VOLUME_ROUNDING = 0.05  # wide, because vendors round a divided volume to whole shares or lots
_ROWS_TO_TELL = 10  # whether two histories are the same symbol's


class _Levels(NamedTuple):
    """On the rows that both copies have."""

    level: Floats
    is_explained: NDArray[np.bool_]  # the step into the row is an event that we hold already


def restated(held: History, copy: History) -> History:
    """`copy` must have a row of `held`, and none from before it. Rows that agree with ours come back as ours."""
    again = copy[: len(held)]
    if again.times.tobytes() == held.times.tobytes() and again.values.tobytes() == held.values.tobytes():
        return copy
    ours, theirs, rows = _shared(held, copy)
    noise = _noise(ours, theirs)
    levels = _levels(ours, theirs, noise)
    level = levels.level[np.maximum(rows.searchsorted(np.arange(len(copy)), "right") - 1, 0)]
    first_new = rows[-1] + 1
    listed = copy.growth[first_new:]
    # A vendor may list on a new row the very event for which it has divided the past.
    is_listed = _is_about(levels.level[-1], float(listed.prod()))
    level[first_new:] = later(listed) if is_listed else 1.0
    values = copy.values.copy()
    values[MONEY] *= level
    for row in np.flatnonzero(level[1:] != level[:-1]) + 1:
        if not (is_listed and row >= first_new):
            _add_event(values[:, row], level[row - 1] / level[row], copy, noise)
    values[:, rows] = _ours_where_alike(ours, values[:, rows], levels, noise, copy.provenance.noise)
    return copy.with_rows(copy.times, values)


def is_another_symbol(held: History, copy: History) -> bool:
    """Whether the two move differently on most of the bars that they share."""
    if copy.close[: len(held)].tobytes() == held.close.tobytes():
        return False
    ours, theirs, _ = _shared(held, copy)
    steps = np.abs(np.diff(np.log(ours.close / theirs.close)))
    rounding = np.minimum(0.01 / theirs.close[1:], 0.01)
    return len(steps) >= _ROWS_TO_TELL and bool(np.mean(steps > _MOST_ROUNDING + rounding) > 0.5)


def is_same_symbol(held: History, copy: History) -> bool:
    """Whether they share enough bars to say so."""
    return len(_shared(held, copy)[0]) > _ROWS_TO_TELL and not is_another_symbol(held, copy)


def _shared(held: History, copy: History) -> tuple[History, History, NDArray[np.intp]]:
    """Each one's version of the rows in both, and where the copy has them."""
    _, ours, theirs = np.intersect1d(held.times, copy.times, True, True)
    return held[ours], copy[theirs], theirs


def _noise(ours: History, theirs: History) -> float:
    """How far rounding puts off a price that has been divided."""
    ratios = np.log(ours.close / theirs.close)
    is_divided = np.abs(ratios) > NOISE
    wobble = np.abs(np.diff(ratios))[is_divided[1:] & is_divided[:-1]]
    usual = float(np.sort(wobble)[(len(wobble) - 1) // 2]) if len(wobble) > 2 else 0.0
    return max(NOISE, theirs.provenance.noise, min(6 * usual, _MOST_ROUNDING))


def _levels(ours: History, theirs: History, noise: float) -> _Levels:
    """A ratio off the level is a changed price, unless there is good reason to take it for a step."""
    every_ratio = ours.values[PRICES] / theirs.values[PRICES]
    ratios, count = every_ratio[CLOSE].tolist(), len(ours)
    our_growth, their_growth = ours.growth.tolist(), theirs.growth.tolist()

    def near(a: float, b: float) -> bool:
        return abs(a / b - 1) <= noise

    def after_held_event(level: float, row: int) -> float | None:
        growth = our_growth[row]
        if growth == their_growth[row] == 1:
            return None
        if near(growth, their_growth[row]):  # both listed and folded in, perhaps
            return ratios[row] if _is_about(level / ratios[row], growth) else None
        expected = level * their_growth[row] / growth
        if row + 1 < count and near(level, ratios[row + 1]) and not near(expected, ratios[row + 1]):
            return None  # the level goes on as before, so the event and its bar were both wrong
        return expected if any(near(expected, ratio) for ratio in every_ratio[:, row].tolist()) else None

    def is_confirmed(row: int) -> bool:
        if row + 1 < count:
            return near(ratios[row], ratios[row + 1]) or after_held_event(ratios[row], row + 1) is not None
        is_large = not 1 / _LARGEST_DIVIDEND < ratios[row] < _LARGEST_DIVIDEND
        return count == 1 and is_large and all(near(ratios[row], ratio) for ratio in every_ratio[:, row])

    def is_new_step(level: float, row: int) -> bool:
        is_toward_one = min(level, 1) < ratios[row] < max(level, 1)
        is_level = near(ratios[row], 1) or (is_toward_one and is_confirmed(row))
        return is_level and not any(near(level, ratio) for ratio in ratios[row:])

    levels = _Levels(np.ones(count), np.zeros(count, bool))
    anchor = next((row for row in range(count) if near(ratios[row], 1) or is_confirmed(row)), None)
    if anchor is None:
        return levels
    level, row = ratios[anchor], 0
    while row < count and not near(level, 1):
        if row > anchor and (explained := after_held_event(level, row)) is not None:
            level, levels.is_explained[row] = explained, True
        elif row > anchor and is_new_step(level, row):
            level = ratios[row]
        levels.level[row] = 1.0 if near(level, 1) else level
        row += 1
    return levels


def _is_about(step: float, growth: float) -> bool:
    """Vendors differ in the price at which they reinvest."""
    return abs(math.log(step / growth)) < abs(math.log(growth)) / 4


def _add_event(bar: Floats, step: float, copy: History, noise: float) -> None:
    if 1 < step < _LARGEST_DIVIDEND and copy.provenance.adjustment is not Adjustment.IMPLIED:
        bar[DIVIDEND] += (bar[CLOSE] + bar[DIVIDEND]) * (step - 1)
    else:
        bar[SPLIT] *= simple_ratio(step, noise) or step


def _ours_where_alike(ours: History, values: Floats, levels: _Levels, noise: float, implied_noise: float) -> Floats:
    was, is_divided = ours.values, levels.level != 1
    slack = np.where(is_divided, noise, NOISE) * was
    slack[DIVIDEND], slack[SPLIT] = max(NOISE, implied_noise) * was[CLOSE], max(NOISE, implied_noise) * was[SPLIT]
    for level in np.unique(levels.level[is_divided]):  # only the other rows say whether volume was multiplied to match
        rows = levels.level == level
        ratios = [
            new / old for new, old in zip(values[VOLUME, rows], was[VOLUME, rows], strict=True) if new > 0 and old > 0
        ]
        values[VOLUME, rows] /= np.median(ratios) if ratios else 1.0
        slack[VOLUME, rows] = _VOLUME_ROUNDING * was[VOLUME, rows]
    is_alike = np.abs(values - was) <= slack
    is_alike[DIVIDEND:] |= levels.is_explained
    is_alike[DIVIDEND:, 0] = True  # only the bar before could show an event that was folded in
    return np.where(is_alike, was, values)

"""Tell the steps in adjusted close / close from the wobble that comes of rounding the two. No later row is used."""

import math

import numpy as np

from data.history import Floats, Mask
from sinnbot_runtime.compiling import compiled, inlined

_PROOF = 16  # A close counts as exact once the logarithm of the odds against chance is above this.
_PRICES_SHOWN = 8  # The number of decimals is that of the longest among this many prices.


@compiled(nogil=True, allocates=False)
def mark_steps(
    close: Floats, adjusted: Floats, level: Floats, least: float, recent: int, noise: Floats, is_step: Mask
) -> None:
    """Set `is_step` on each row where a file's adjusted close shows a dividend or a split.

    `level` is the logarithm of adjusted close / close, which is constant between such events, apart from rounding. A
    step is a move beyond that rounding, either at once or added up since the step before.

    `noise` comes as zeros, and gets how far rounding can have moved the level, which is at least `least`. That is slow
    to work out, so it is filled in only on the first row, on the `recent` last rows, and around a move.
    """
    last_step = 0
    # The streak counts how often the close has changed since the level last moved. A long one shows exact closes.
    streak = streak_before = 0
    for row in range(len(level)):
        before = max(row - 1, 0)
        move = abs(level[row] - level[before])
        drift = abs(level[row] - level[last_step])
        is_steady = True
        if max(move, drift) > 2 * least or row == 0 or row >= len(level) - recent:
            rounding = least + _rounding(adjusted, row)
            rounding_before = least + _rounding(adjusted, before)
            is_steady = move <= rounding + rounding_before
            noise[row] = _noise(close, row, rounding, streak)
            if not noise[before]:
                noise[before] = _noise(close, before, rounding_before, streak_before)
            if move > noise[row] + noise[before] or drift > noise[row] + noise[last_step]:
                is_step[row] = True
                last_step = row
        streak_before = streak
        streak = streak + (close[row] != close[before]) if is_steady else 0


@inlined
def _noise(close: Floats, row: int, adjusted_rounding: float, streak: int) -> float:
    """Return how far rounding can have moved a row's adjusted close / close, as a share of it.

    That is the rounding of the adjusted close plus that of the close. But if an adjusted close with more decimals has
    followed a long `streak` of changing closes exactly, those closes were not rounded, and they add nothing.
    """
    rounding = _rounding(close, row)
    is_exact = streak * math.log(rounding / (2 * adjusted_rounding)) > _PROOF
    return adjusted_rounding + (0.0 if is_exact else rounding)


@inlined
def _rounding(prices: Floats, row: int) -> float:
    """Return the largest error that rounding can have left in a row's price, as a share of that price.

    That is half of the last decimal place that the price and those just before it show, and half a cent at most.
    """
    tick = 10**8  # This is a cent, in units of the tenth decimal.
    for price in prices[max(row + 1 - _PRICES_SHOWN, 0) : row + 1]:
        digits = int(np.rint(min(price, 1e8) * 1e10))
        while digits % tick:
            tick //= 10
    return float(0.51e-10 * tick / prices[row])

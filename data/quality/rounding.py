"""Which moves in adjusted close / close are steps, and which only the rounding of the two. No later row counts."""

import math

import numpy as np
from numpy.typing import NDArray

from sinnbot_runtime.compiling import compiled, inlined

Floats = NDArray[np.float64]

_PROOF = 16  # the logarithm of the odds against chance
_SHOWN = 8  # prices, of which the longest shows how many decimals they have


@compiled(nogil=True, allocates=False)
def find_steps(
    close: Floats, adjusted: Floats, level: Floats, least: float, recent: int, noise: Floats, steps: NDArray[np.intp]
) -> int:
    """Fills in and counts the `steps`: rows where the level has moved by more than rounding explains, at once or
    since the step before.

    `noise` comes as zeros. It gets how far rounding can have moved the level, which is never under `least`, on the
    first row, the steps and the `recent` last rows. Few others need it, and it is slow to work out.
    """
    count, start = 0, 0
    streak, streak_before = 0, 0  # closes that have changed while the level did not, up to this row and the last
    for row in range(len(level)):
        before = max(row - 1, 0)
        move, drift = abs(level[row] - level[before]), abs(level[row] - level[start])
        is_in_step = True
        if max(move, drift) > 2 * least or row == 0 or row >= len(level) - recent:
            own, last = least + _rounding(adjusted, row), least + _rounding(adjusted, before)
            is_in_step = move <= own + last
            noise[row] = own + _of_close(close, row, own, streak)
            if not noise[before]:
                noise[before] = last + _of_close(close, before, last, streak_before)
            if move > noise[row] + noise[before] or drift > noise[row] + noise[start]:
                steps[count], count, start = row, count + 1, row
        streak_before = streak
        streak = streak + (close[row] != close[before]) if is_in_step else 0
    return count


@inlined
def _of_close(close: Floats, row: int, of_adjusted: float, streak: int) -> float:
    """A close in cents is exact, not rounded, if a finer adjusted close has kept step with it beyond chance."""
    rounding = _rounding(close, row)
    return 0.0 if streak * math.log(rounding / (2 * of_adjusted)) > _PROOF else rounding


@inlined
def _rounding(prices: Floats, row: int) -> float:
    """Half of the last digit that a price and those just before it show, a cent at most, as a share of it."""
    tick = 10**8  # in units of the tenth decimal
    for each in range(max(row + 1 - _SHOWN, 0), row + 1):
        digits = int(np.rint(min(prices[each], 1e8) * 1e10))
        while digits % tick:
            tick //= 10
    return float(0.51e-10 * tick / prices[row])

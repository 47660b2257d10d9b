"""This module turns indicators into conditions, which are 1 where a symbol is to be held and 0 where it is not."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled
from strategies.arrays import FLOAT, as_numbers
from strategies.constants import TOLERANCE
from strategies.indicators.pandas_support import labelled


@labelled
def above(a: ArrayLike, b: ArrayLike) -> Matrix:
    """Return 1 where `a` is above `b`, 0 where it is not, and NaN where either is NaN.

    A difference of under one part in a billion is a tie, and gives 0.
    """
    a = as_numbers(a)
    b = as_numbers(b)
    if a.shape != b.shape:
        a, b = (side.copy("F") for side in np.broadcast_arrays(a, b))
    result = np.empty(a.shape, FLOAT, "F")
    a = a.ravel("F")
    b = b.ravel("F")
    a.setflags(write=False)  # numba would compile the kernel again for each mix of writable and read-only arrays
    b.setflags(write=False)
    _mark_above(a, b, result.ravel("F"))
    return result


def below(a: ArrayLike, b: ArrayLike) -> Matrix:
    """Return 1 where `a` is below `b`, 0 where it is not, and NaN where either is NaN.

    A difference of under one part in a billion is a tie, and gives 0.
    """
    return above(b, a)


@labelled
def between(enter: ArrayLike, leave: ArrayLike) -> Matrix:
    """Return 1 from each row where `enter` is true until a row where `leave` is true, and otherwise 0.

    If both are true on a row, the result is 0. If either is NaN, the result on that row is NaN.
    """
    enter = as_numbers(enter)
    leave = as_numbers(leave)
    events = np.where(leave > 0, 0.0, np.where(enter > 0, 1.0, np.nan))
    state = pd.DataFrame(events).ffill().fillna(0.0).to_numpy().reshape(events.shape)
    return np.where(np.isnan(enter) | np.isnan(leave), np.nan, state)


@compiled(nogil=True, allocates=False)
def _mark_above(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Write to `out` 1 where `a` exceeds `b` by more than rounding error, 0 where not, and NaN where either is NaN."""
    for i in range(len(out)):
        gap = a[i] - b[i]
        is_above = 1.0 if gap > abs(b[i]) * TOLERANCE or gap == np.inf else 0.0
        out[i] = np.nan if np.isnan(a[i]) or np.isnan(b[i]) else is_above

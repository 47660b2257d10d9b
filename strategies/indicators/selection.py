"""From indicators to conditions: when to be in a symbol."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled
from strategies.arrays import FLOAT, as_numbers
from strategies.constants import TOLERANCE
from strategies.indicators.labels import labelled


@labelled
def above(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 where `a` is above `b`, 0 where it is not, and NaN where either is NaN."""
    a, b = as_numbers(a), as_numbers(b)
    if a.shape != b.shape:
        a, b = (side.copy("F") for side in np.broadcast_arrays(a, b))
    result, a, b = np.empty(a.shape, FLOAT, "F"), a.ravel("F"), b.ravel("F")
    a.setflags(write=False)  # one array type, one compilation
    b.setflags(write=False)
    _mark_above(a, b, result.ravel("F"))
    return result


def below(a: ArrayLike, b: ArrayLike) -> Matrix:
    """1 where `a` is below `b`, 0 where it is not, and NaN where either is NaN."""
    return above(b, a)


@labelled
def between(enter: ArrayLike, leave: ArrayLike) -> Matrix:
    """1 from each row where `enter` is true until one where `leave` is, else 0. Leaving wins a tie."""
    enter, leave = as_numbers(enter), as_numbers(leave)
    events = np.where(leave > 0, 0.0, np.where(enter > 0, 1.0, np.nan))
    state = pd.DataFrame(events).ffill().fillna(0.0).to_numpy().reshape(events.shape)
    return np.where(np.isnan(enter) | np.isnan(leave), np.nan, state)


@compiled(nogil=True, allocates=False)
def _mark_above(a: Matrix, b: Matrix, out: Matrix) -> None:
    for i in range(len(out)):
        gap = a[i] - b[i]
        is_above = 1.0 if gap > abs(b[i]) * TOLERANCE or gap == np.inf else 0.0
        out[i] = np.nan if np.isnan(a[i]) or np.isnan(b[i]) else is_above

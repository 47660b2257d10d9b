"""Running a one-symbol kernel over every column of a `time × symbol` array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Matrix
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers, by_symbol


def each_symbol(kernel: Callable[..., bool], values: ArrayLike, *arguments: Any) -> Matrix:
    """Apply `kernel(series, out, *arguments)` to each symbol's own bars, leaving NaN where it has none.

    A kernel returns False if it met a NaN; only then is the series packed, so whole histories cost no copy.
    """
    columns = by_symbol(as_numbers(values))
    result = np.empty(columns.shape)
    for symbol in range(len(columns)):
        series, out = columns[symbol], result[symbol]
        if not kernel(series, out, *arguments):
            present = ~np.isnan(series)
            packed = by_symbol(series[present])[0]
            answers = np.empty(len(packed))
            kernel(packed, answers, *arguments)
            out[:] = np.nan
            out[present] = answers
    return result.T if np.ndim(values) == 2 else result[0]


def whole_bars(name: str, window: Any, least: int = 1) -> int:
    if not (least <= window and window % 1 == 0):
        raise InputError(f"{name} needs a whole number of bars, at least {least}, not {window!r}.")
    return min(int(window), 2**31)

"""This module runs an indicator's compiled kernel, which handles one symbol, on every column of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Matrix
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers, by_symbol


def each_symbol(kernel: Callable[..., bool], values: ArrayLike, *arguments: Any) -> Matrix:
    """Apply `kernel(series, out, *arguments)` to each symbol's own bars. The result has the shape of `values`.

    A kernel returns False if it met a NaN. It is then called again on that symbol's values without the gaps, and the
    result is NaN in the gaps. A symbol without gaps therefore costs no copy.
    """
    columns = by_symbol(as_numbers(values))
    result = np.empty(columns.shape)
    for symbol in range(len(columns)):
        series = columns[symbol]
        out = result[symbol]
        if not kernel(series, out, *arguments):
            present = ~np.isnan(series)
            packed = by_symbol(series[present])[0]
            packed_result = np.empty(len(packed))
            kernel(packed, packed_result, *arguments)
            out[:] = np.nan
            out[present] = packed_result
    return result.T if np.ndim(values) == 2 else result[0]


def check_window(name: str, window: Any, least: int = 1) -> int:
    """Return an indicator's `window` as an int, or raise `InputError` unless it is a whole number of at least `least`.

    `name` is the indicator's name, for the message. The result is capped so that it fits a compiled kernel's integers.
    """
    if not (least <= window and window % 1 == 0):
        raise InputError(f"{name} needs a whole number of bars, at least {least}, not {window!r}.")
    return min(int(window), 2**31)

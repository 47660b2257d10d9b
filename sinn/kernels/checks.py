"""This module validates everything that a caller hands over, because the compiled loops check nothing."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sinn.kernels.arrays import Array


def finite(name: str, values: ArrayLike, dtype: DTypeLike) -> Array:
    """Return `values` as a C-contiguous array of `dtype`, copied only if necessary.

    Raises ValueError, which calls the argument `name`, unless all the values are finite numbers.
    """
    try:
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    good = np.isfinite(array)
    if not good.all():
        row = np.argwhere(~good)[0, 0]
        raise ValueError(f"{name} has NaN, infinity or a number too large for {array.dtype} in row {row}")
    return array


def table(name: str, values: ArrayLike, columns: int, dtype: DTypeLike) -> Array:
    """Return `values` as a read-only array of finite numbers with shape (rows, columns), or raise ValueError.

    A flat sequence counts as a single column. `name` is what the error calls the argument.
    """
    array = finite(name, values, dtype)
    if array.shape[1:] != (columns,) and not (array.ndim == 1 and columns == 1):
        raise ValueError(f"{name} must have shape (rows, {columns}), not {array.shape}")
    view = array.reshape(len(array), columns)
    view.flags.writeable = False  # numba would compile once for writable arrays and again for read-only ones
    return view


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`. Otherwise raise a ValueError about the option called `name`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int. Raise a ValueError about the option `name` unless it is an integer ≥ `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(name: str, value: Any, *, or_zero: bool = False, below: float = math.inf) -> float:
    """Return `value` as a float. Raise a ValueError about the option `name` unless 0 < value < `below`.

    With `or_zero`, 0 is allowed too.
    """
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < below or (or_zero and number == 0)):
        limits = f"{'at least' if or_zero else 'above'} 0 and below {below}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}")
    return number

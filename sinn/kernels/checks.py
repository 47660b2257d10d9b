"""The compiled loops check nothing, so everything a caller hands over passes through here."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sinn.kernels.arrays import Array


def finite(name: str, values: ArrayLike, dtype: DTypeLike) -> Array:
    """`values` as a C-contiguous array of finite numbers, copied only if it is not one already."""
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
    """`values` with shape (rows, columns). A flat sequence is a single column."""
    array = finite(name, values, dtype)
    if array.shape[1:] != (columns,) and not (array.ndim == 1 and columns == 1):
        raise ValueError(f"{name} must have shape (rows, {columns}), not {array.shape}")
    view = array.reshape(len(array), columns)
    view.flags.writeable = False  # numba would compile once for writable arrays and again for read-only ones
    return view


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(name: str, value: Any, *, or_zero: bool = False, below: float = math.inf) -> float:
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < below or (or_zero and number == 0)):
        limits = f"{'at least' if or_zero else 'above'} 0 and below {below}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}")
    return number

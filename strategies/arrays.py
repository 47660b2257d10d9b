"""This module converts the values that users and strategies supply to the float arrays that sinnbot works on."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Matrix
from sinnbot_runtime.errors import InputError

FLOAT = np.dtype(np.float64)


def as_numbers(values: Any, rule: str = "Expected real numbers") -> Matrix:
    """Convert `values` to a float64 array, with NaN for missing values. Raise `InputError` unless all are real numbers.

    numpy alone would also make floats of text, dates and complex numbers. `rule` is the start of the error message. An
    array that is already float64 is returned without a copy.
    """
    if type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{rule}, in rows of one length.") from None
    if np.ma.isMaskedArray(values):
        return np.where(values.mask, np.nan, as_numbers(array, rule))
    if array.dtype == object:
        return np.array([_as_number(value, rule) for value in array.flat]).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        kind = {"U": "text", "S": "bytes", "M": "dates", "m": "durations"}.get(array.dtype.kind, array.dtype.name)
        raise InputError(f"{rule}, not {kind}.")
    return array.astype(np.float64, copy=False)


def _as_number(value: Any, rule: str) -> float:
    """Convert one cell of an object array to a float. None and `pd.NA` become NaN, and a non-number is an error."""
    if value is None or value is pd.NA:
        return np.nan
    if isinstance(value, np.timedelta64) or not isinstance(value, numbers.Real | Decimal | np.bool_):
        raise InputError(f"{rule}, not {type(value).__name__}.")
    return float(value)


def by_symbol(values: ArrayLike) -> Matrix:
    """Return a `time × symbol` array as a read-only `symbol × time` array in which each symbol's row is contiguous.

    Compiled kernels take their inputs in this form, so that numba compiles each kernel for only one array type.
    One-dimensional values count as a single symbol.
    """
    columns = np.asfortranarray(values, FLOAT).T
    columns.setflags(write=False)
    return columns if columns.ndim == 2 else columns.reshape(1, -1)

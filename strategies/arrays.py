"""What users and strategies hand over, as the one kind of array that the rest works on."""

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
    """Floats, with NaN for what is missing. numpy alone would also make floats of text, dates and complex numbers."""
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
    if value is None or value is pd.NA:
        return np.nan
    if isinstance(value, np.timedelta64) or not isinstance(value, numbers.Real | Decimal | np.bool_):
        raise InputError(f"{rule}, not {type(value).__name__}.")
    return float(value)


def by_symbol(values: ArrayLike) -> Matrix:
    """A read-only `symbol × time` view: the one array type that kernels are compiled for."""
    columns = np.asfortranarray(values, FLOAT).T
    columns.setflags(write=False)
    return columns if columns.ndim == 2 else columns.reshape(1, -1)

"""This module lets indicators, which work on numpy arrays, take pandas objects and return them with the same labels."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from data.bars import Bars, Traded
from data.readers.files.columns import find_columns
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_PANDAS = (pd.Series, pd.DataFrame)


def labelled(indicator: F) -> F:
    """Decorate an indicator of arrays so that it also takes a Series or a DataFrame, and then returns one.

    The result gets the labels of the pandas argument. A Series beside `time × symbol` values applies to every symbol.
    """

    @functools.wraps(indicator)
    def with_pandas_support(*arguments: Any, **keywords: Any) -> Any:
        """Call the indicator with every pandas argument converted to an array, and put the labels on its result."""
        given = (*arguments, *keywords.values()) if keywords else arguments
        for each in given:  # a plain loop is quicker than any(), and a sweep runs this for every candidate
            if type(each) is not np.ndarray and isinstance(each, _PANDAS):
                break
        else:
            return indicator(*arguments, **keywords)
        like = max((each for each in given if isinstance(each, _PANDAS)), key=np.ndim)
        _refuse_unsorted(like)
        has_columns = any(np.ndim(each) == 2 for each in given)
        arrays = [_aligned_array(like, each, has_columns) for each in arguments]
        named = {name: _aligned_array(like, each, has_columns) for name, each in keywords.items()}
        return with_labels_of(like, indicator(*arrays, **named))

    return cast(F, with_pandas_support)


def accepts_frame(indicator: F) -> F:
    """Decorate an indicator of `Bars` so that it also takes one symbol's DataFrame, such as `bars["SPY"]`.

    For a DataFrame, the indicator returns a Series with the same index, or a tuple of such Series.
    """

    @functools.wraps(indicator)
    def with_frame_support(bars: Any, *arguments: Any, **keywords: Any) -> Any:
        """Call the indicator on `Bars` as they are, or on a DataFrame as one symbol's bars, returning Series."""
        if isinstance(bars, Bars):
            return indicator(bars, *arguments, **keywords)
        result = indicator(_as_bars(bars, indicator.__name__), *arguments, **keywords)
        return map_arrays(lambda values: pd.Series(values[:, 0], bars.index), result)

    return cast(F, with_frame_support)


def with_labels_of(like: Any, result: T) -> T:
    """Return an indicator's `result` as a Series or DataFrame with the labels of the input `like`.

    If `like` is not a pandas object, the result is returned unchanged. Each array of a tuple is labelled separately.
    """
    if not isinstance(like, _PANDAS):
        return result

    def label(values: Any) -> pd.Series | pd.DataFrame:
        """Wrap one array in a Series or a DataFrame with the index of `like`, and with its columns if they fit."""
        if values.ndim == 1:
            return pd.Series(values, like.index, name=like.name if isinstance(like, pd.Series) else None)
        columns = like.columns if values.shape == like.shape else None
        return pd.DataFrame(values, like.index, columns)

    return cast(T, map_arrays(label, result))


def map_arrays(change: Callable[[Any], Any], result: Any) -> Any:
    """Apply `change` to an indicator's result, or if the result is a tuple such as `Bands`, to each of its arrays."""
    if not isinstance(result, tuple):
        return change(result)
    return getattr(result, "_make", tuple)(map(change, result))


def _refuse_unsorted(values: pd.Series | pd.DataFrame) -> None:
    """Raise `InputError` unless dated rows run oldest first. Otherwise an indicator's window would hold the future."""
    if isinstance(values.index, pd.DatetimeIndex | pd.PeriodIndex) and not values.index.is_monotonic_increasing:
        raise InputError("These values are not in order of time, oldest first. Call .sort_index() on them.")


def _aligned_array(like: pd.Series | pd.DataFrame, values: Any, has_columns: bool) -> Any:
    """Convert a pandas argument of an indicator to an array whose rows and columns match those of `like`.

    Other arguments are returned unchanged. `has_columns` says that some argument is `time × symbol`. A Series by time
    then becomes one column, which broadcasts to every symbol.
    """
    if not isinstance(values, _PANDAS):
        return values
    if isinstance(values, pd.Series) and isinstance(like, pd.DataFrame) and set(values.index) == set(like.columns):
        return as_numbers(values[like.columns])  # one number for each symbol
    if not values.index.equals(like.index):
        raise InputError("These values are for different rows. Put them on the same index first.")
    if isinstance(values, pd.Series):
        return as_numbers(values)[:, None] if has_columns else as_numbers(values)
    if values.shape[1] > 1 and values is not like and set(values.columns) == set(like.columns):
        values = values[list(like.columns)]
    return as_numbers(values)


def _as_bars(frame: Any, indicator: str) -> Bars:
    """Convert one symbol's DataFrame to `Bars` without splits or dividends, for the indicator named `indicator`.

    The frame needs high, low and close columns. A missing open or volume is NaN, and rows without dates get dummy ones.
    """
    columns = find_columns(list(map(str, frame.columns))) if isinstance(frame, pd.DataFrame) else {}
    if not {"high", "low", "close"} <= columns.keys():
        raise InputError(f'{indicator} needs the bars, or a DataFrame with high, low and close such as bars["SPY"].')
    _refuse_unsorted(frame)
    zeros = np.zeros((len(frame), 1))
    fields = [
        as_numbers(frame.iloc[:, [columns[name]]]).copy() if name in columns else zeros * np.nan
        for name in ("open", "high", "low", "close", "volume")
    ]
    if isinstance(frame.index, pd.DatetimeIndex):
        times = frame.index.tz_localize(None)
    else:
        times = pd.date_range("1970-01-01", periods=len(frame))
    fields += [zeros, zeros + 1]  # every dividend is 0, and every split ratio is 1
    return Bars(times, ("",), Traded(*fields))

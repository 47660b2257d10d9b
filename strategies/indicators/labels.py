"""Indicators work on arrays. Given pandas, they give pandas with the same labels."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from data.bars import Bars, Traded
from data.columns import find_columns
from data.history import FIELDS
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_PANDAS = (pd.Series, pd.DataFrame)


def labelled(indicator: F) -> F:
    """For an indicator of values. A Series beside `time × symbol` values stands for every symbol."""

    @functools.wraps(indicator)
    def keeping_labels(*arguments: Any, **keywords: Any) -> Any:
        given = (*arguments, *keywords.values()) if keywords else arguments
        for each in given:  # spelled out for speed, because a sweep comes here for every candidate
            if type(each) is not np.ndarray and isinstance(each, _PANDAS):
                break
        else:
            return indicator(*arguments, **keywords)
        like = max((each for each in given if isinstance(each, _PANDAS)), key=np.ndim)
        _refuse_unsorted(like)
        has_columns = any(np.ndim(each) == 2 for each in given)
        arrays = [_in_order_of(like, each, has_columns) for each in arguments]
        named = {name: _in_order_of(like, each, has_columns) for name, each in keywords.items()}
        return with_labels_of(like, indicator(*arrays, **named))

    return cast(F, keeping_labels)


def of_bars(indicator: F) -> F:
    """For an indicator of bars, which then also takes one symbol's DataFrame, such as `bars["SPY"]`."""

    @functools.wraps(indicator)
    def taking_frames(bars: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(bars, Bars):
            return indicator(bars, *arguments, **keywords)
        result = indicator(_as_bars(bars, indicator.__name__), *arguments, **keywords)
        return each_array(lambda values: pd.Series(values[:, 0], bars.index), result)

    return cast(F, taking_frames)


def with_labels_of(like: Any, result: T) -> T:
    """The result as it is, unless `like` is pandas."""
    if not isinstance(like, _PANDAS):
        return result

    def label(values: Any) -> pd.Series | pd.DataFrame:
        if values.ndim == 1:
            return pd.Series(values, like.index, name=like.name if isinstance(like, pd.Series) else None)
        columns = like.columns if values.shape == like.shape else None
        return pd.DataFrame(values, like.index, columns)

    return cast(T, each_array(label, result))


def each_array(change: Callable[[Any], Any], result: Any) -> Any:
    """Applied to a result, or to each part of one such as `Bands`."""
    if not isinstance(result, tuple):
        return change(result)
    return getattr(result, "_make", tuple)(map(change, result))


def _refuse_unsorted(values: pd.Series | pd.DataFrame) -> None:
    """A window over rows that run backwards would hold the future."""
    if isinstance(values.index, pd.DatetimeIndex | pd.PeriodIndex) and not values.index.is_monotonic_increasing:
        raise InputError("These values are not in order of time, oldest first. Call .sort_index() on them.")


def _in_order_of(like: pd.Series | pd.DataFrame, values: Any, has_columns: bool) -> Any:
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
    found = find_columns(list(map(str, frame.columns))) if isinstance(frame, pd.DataFrame) else {}
    if not {"high", "low", "close"} <= found.keys():
        raise InputError(f'{indicator} needs the bars, or a DataFrame with high, low and close such as bars["SPY"].')
    _refuse_unsorted(frame)
    nothing = np.zeros((len(frame), 1))
    fields = [as_numbers(frame.iloc[:, [found[name]]]) if name in found else nothing * np.nan for name in FIELDS[:5]]
    times = frame.index.tz_localize(None) if isinstance(frame.index, pd.DatetimeIndex) else None
    times = pd.date_range("1970-01-01", periods=len(frame)) if times is None else times
    return Bars(times, ("",), Traded(*[*(values.copy() for values in fields), nothing, nothing + 1]))

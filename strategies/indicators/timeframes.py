"""`timeframe` lets a strategy use slower bars: weeks or months among days, and hours or days among minutes."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.bars import Bars, Traded
from data.history import TIME, Times
from data.series.watched import merged
from data.timeline import NO_BAR
from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.arrays import as_numbers
from strategies.context import StrategyCall
from strategies.indicators.pandas_support import map_arrays, with_labels_of
from strategies.indicators.trading_days import PERIODS, ends_day, period_ends

_MINUTES = re.compile(r"([1-9]\d{0,3}) ?min(?:utes?)?")


class _Resampled(NamedTuple):
    """Bars that were resampled to a slower timeframe, with a map from the original rows to the slower rows."""

    bars: Bars  # one row for each period, even an unfinished one, at the time of the period's last original row
    newest: NDArray[np.intp]  # for each original row, the newest period that has closed, or -1 if none has


# The resampled bars by timeframe, kept for as long as the original bars live, since a sweep asks for them many times.
_cache: WeakKeyDictionary[Bars, dict[str, _Resampled]] = WeakKeyDictionary()


def timeframe(bars: Bars, every: str, compute: Callable[[Bars], Any]) -> Any:
    """Call `compute` on slower bars, and return its result spread over the rows of `bars`, without look-ahead.

    Each row gets the value of the newest period that has closed by then, or NaN before any has. `every` is year,
    quarter, month, week, day, hour, or minutes such as "15min". The slower bars have the series and watched symbols
    too. `compute` must return an array or a DataFrame with one row for each slower bar, or a tuple of them.
    """
    if not isinstance(bars, Bars):
        raise InputError(f"timeframe needs the bars, not a {type(bars).__name__}.")
    by_timeframe = _cache.setdefault(bars, {})
    if every not in by_timeframe:
        by_timeframe[every] = _resample(bars, every)
    slower, newest = by_timeframe[every]
    with StrategyCall(slower):
        result = compute(slower)

    def on_original_rows(given: Any) -> Any:
        """Turn an array with a row for each period into one with a row for each original bar.

        Each bar takes the value of the newest closed period. The index -1, for no such period, picks an added row of
        NaN.
        """
        values = as_numbers(given)
        if values.shape[:1] != (len(slower),):
            raise InputError(f"timeframe needs one row for each {every}: {len(slower):,}, not shape {values.shape}.")
        spread = np.asfortranarray(np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[newest])
        if isinstance(given, pd.Series | pd.DataFrame):
            return with_labels_of(given.reindex(bars.times), spread)
        return spread

    return map_arrays(on_original_rows, result)


def _resample(bars: Bars, every: str) -> _Resampled:
    """Merge `bars` into one bar for each period of `every`, and find the newest closed period at each row."""
    period, closes_period = _periods(bars, every)
    starts = np.flatnonzero(np.r_[True, closes_period[:-1] | (period[1:] != period[:-1])])
    last_rows = np.r_[starts[1:], len(bars)] - 1
    # A period counts as closed on its last row if that row is known to close it, and otherwise one row later.
    newest = np.searchsorted(last_rows + ~closes_period[last_rows], np.arange(len(bars)), "right") - 1
    block = np.empty((len(NO_BAR), len(bars.symbols), len(starts)))  # field × symbol × period
    block[:] = NO_BAR[:, None]
    for column in range(len(bars.symbols)):
        rows = np.flatnonzero(~np.isnan(bars.traded.close[:, column]))
        periods, first_bars = np.unique(starts.searchsorted(rows, "right") - 1, return_index=True)
        block[:, column, periods] = merged(bars.history(bars.symbols[column]).values, first_bars)
    slower = replace(bars.only(bars.symbols).rows(last_rows), traded=Traded(*(field.T for field in block)))
    return _Resampled(slower, newest)


def _periods(bars: Bars, every: str) -> tuple[Times, NDArray[np.bool_]]:
    """Return each row's period, named by the period's end, and whether the row is known to close that period.

    Only what could be known at the row's own close counts. So the last bar before an unexpected closure of the market
    is not marked, because the daemon could not have known that it was the last.
    """
    if every in PERIODS:
        return period_ends(bars, every, np.ones(len(bars), bool))
    if not (match := _MINUTES.fullmatch("60min" if every == "hour" else str(every))):
        raise unknown_name_error("timeframe", str(every), [*PERIODS, "hour", "15min"])
    if not bars.intraday and len(bars) > 1:
        raise InputError(f"A timeframe of {every} needs intraday bars.")
    length = np.timedelta64(int(match[1]), "m")
    clock = bars.local_times.to_numpy().astype(TIME)
    midnight = clock.astype("datetime64[D]")
    ends = midnight + ((clock - midnight) // length + 1) * length
    return ends, ends_day(bars) | (clock + _shortest_steps(bars) >= ends)


def _shortest_steps(bars: Bars) -> NDArray[np.timedelta64]:
    """Return the shortest step between two rows up to each row. Unlike `bar_length`, this reads no later row."""
    steps = np.minimum.accumulate(np.diff(bars.timeline.times))
    return np.concatenate([np.zeros(1, steps.dtype), steps])

"""Slower bars inside a strategy: weeks or months among days, and hours or days among minutes."""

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
from sinnbot_runtime.errors import InputError, unknown
from strategies.arrays import as_numbers
from strategies.context import StrategyCall
from strategies.indicators.labels import each_array, with_labels_of
from strategies.indicators.rebalancing import PERIODS
from strategies.indicators.trading_days import trading_days_until

_MINUTES = re.compile(r"([1-9]\d{0,3}) ?min(?:utes?)?")


class _Slower(NamedTuple):
    bars: Bars  # one row for each period, the unfinished one too, at the time of its last row
    newest: NDArray[np.intp]  # for each of the faster rows, the newest period that has closed; -1 for none


_made: WeakKeyDictionary[Bars, dict[str, _Slower]] = WeakKeyDictionary()


def timeframe(bars: Bars, every: str, compute: Callable[[Bars], Any]) -> Any:
    """`compute(slower bars)`, on the rows of `bars`: each has the value of the newest period that has closed by then.

    `every` is year, quarter, month, week, day, hour, or minutes such as "15min". The slower bars have the series and
    watched symbols too. The result is an array or a DataFrame with a row for each of them, or a tuple of such.
    """
    if not isinstance(bars, Bars):
        raise InputError(f"timeframe needs the bars, not a {type(bars).__name__}.")
    made = _made.setdefault(bars, {})
    if every not in made:
        made[every] = _slower(bars, every)
    slower, newest = made[every]
    with StrategyCall(slower):
        result = compute(slower)

    def on_faster_rows(given: Any) -> Any:
        values = as_numbers(given)
        if values.shape[:1] != (len(slower),):
            raise InputError(f"timeframe needs one row for each {every}: {len(slower):,}, not shape {values.shape}.")
        spread = np.asfortranarray(np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[newest])
        if isinstance(given, pd.Series | pd.DataFrame):
            return with_labels_of(given.reindex(bars.times), spread)
        return spread

    return each_array(on_faster_rows, result)


def _slower(bars: Bars, every: str) -> _Slower:
    period, closes = _periods(bars, every)
    # A period ends with a row that is known to close it, or else shows to have ended on the first row of the next.
    starts = np.flatnonzero(np.r_[True, closes[:-1] | (period[1:] != period[:-1])])
    lasts = np.r_[starts[1:], len(bars)] - 1
    newest = np.searchsorted(lasts + ~closes[lasts], np.arange(len(bars)), "right") - 1
    block = np.empty((len(NO_BAR), len(bars.symbols), len(starts)))
    block[:] = NO_BAR[:, None]
    for j in range(len(bars.symbols)):
        rows = np.flatnonzero(~np.isnan(bars.traded.close[:, j]))
        periods, firsts = np.unique(starts.searchsorted(rows, "right") - 1, return_index=True)
        block[:, j, periods] = merged(bars.history(bars.symbols[j]).values, firsts)
    slower = replace(bars.only(bars.symbols).rows(lasts), traded=Traded(*(field.T for field in block)))
    return _Slower(slower, newest)


def _periods(bars: Bars, every: str) -> tuple[Times, NDArray[np.bool_]]:
    """The period of each row, and whether it could be known at its close that it was that period's last."""
    days = bars.timeline.days
    ends_day = _ends_day(bars)
    if every in PERIODS:
        periods = pd.DatetimeIndex(days).to_period(PERIODS[every])
        last_days = periods.end_time.to_numpy().astype("datetime64[D]")
        if every == "day":
            return last_days, ends_day
        left = trading_days_until(days, np.ones((len(days), 1), bool), last_days[:, None])[:, 0]
        return last_days, ends_day & (left == 0)
    if not (match := _MINUTES.fullmatch("60min" if every == "hour" else str(every))):
        raise unknown("timeframe", str(every), [*PERIODS, "hour", "15min"])
    if not bars.intraday and len(bars) > 1:
        raise InputError(f"A timeframe of {every} needs intraday bars.")
    length = np.timedelta64(int(match[1]), "m")
    clock = bars.local_times.to_numpy().astype(TIME)
    midnight = clock.astype("datetime64[D]")
    ends = midnight + ((clock - midnight) // length + 1) * length
    return ends, ends_day | (clock + _shortest_steps(bars) >= ends)


def _ends_day(bars: Bars) -> NDArray[np.bool_]:
    """Not known for bars outside an exchange's regular hours, or of no known exchange."""
    if not bars.intraday:
        return np.ones(len(bars), bool)
    if bars.hours is None or bars.hours.exchange is None:
        return np.zeros(len(bars), bool)
    left = bars.minutes_to_close
    trades_after_hours = np.logical_or.accumulate((left < 0) | (bars.minutes_since_open <= 0))
    return np.asarray((left == 0) & ~trades_after_hours)


def _shortest_steps(bars: Bars) -> NDArray[np.timedelta64]:
    """Return the shortest step between two rows up to each row. Unlike `bar_length`, this reads no later row."""
    steps = np.minimum.accumulate(np.diff(bars.timeline.times))
    return np.concatenate([np.zeros(1, steps.dtype), steps])

"""Which symbols count on each row: the members that have listed, and have not gone for good.

A symbol without a bar may be shut for the night, on holiday, halted or dead, and at the time nobody can tell which.
So it counts until it has been away for `DAYS_TO_DELISTING`.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from strategies.arrays import by_symbol

Mask = NDArray[np.bool_]

DAYS_TO_DELISTING = 30  # dates on which only other symbols have bars
LONG_AGO = 255  # where the count of days stops, and where it stands before a symbol's first bar

_days_away: WeakKeyDictionary[Bars, NDArray[np.uint8]] = WeakKeyDictionary()


def listed(bars: Bars, days: int = DAYS_TO_DELISTING) -> Mask:
    """`time × symbol`: it has had a bar, and has not been away for this many days since."""
    if bars not in _days_away:
        away = np.empty(bars.traded.close.shape, np.uint8, order="F")
        _count_days_away(by_symbol(bars.traded.close), day_numbers(bars.times), away.T)
        _days_away[bars] = away
    return _days_away[bars] < days


def eligible(bars: Bars, days: int = DAYS_TO_DELISTING) -> Mask:
    """`time × symbol`: the members that are listed."""
    if bars.membership is None:
        return listed(bars, days)
    return listed(bars, days) & bars.membership


def equal_share(bars: Bars) -> Matrix | float:
    """The weight 1/N, to multiply a signal by.

    N is the number of symbols. With a list of members it is the number of that row's members that have prices,
    and the share of any other symbol is 0.
    """
    if bars.membership is None:
        return 1 / len(bars.symbols)
    counted = eligible(bars)
    return np.asarray(counted / np.maximum(counted.sum(axis=1, keepdims=True), 1))


def share_equally(signal: Matrix, bars: Bars) -> Matrix:
    """The signal times `equal_share`, in its own array."""
    if len(bars.symbols) > 1 or bars.membership is not None:
        signal *= equal_share(bars)
    return signal


def member_rows(bars: Bars) -> Mask:
    """The rows to count time by: all but those that only the bars of non-members put on the timeline."""
    if bars.membership is None:
        return np.ones(len(bars), bool)
    return np.asarray((bars.membership & ~np.isnan(bars.traded.close)).any(axis=1))


def as_of_last_bar(values: Matrix, close: Matrix) -> Matrix:
    """The same values, but where a symbol has no close, the one that it had on its last bar, be it NaN."""
    result = np.empty(values.shape, order="F")
    _repeat_last_bar(by_symbol(values), by_symbol(close), result.T)
    return result


@compiled(nogil=True, allocates=False)
def _count_days_away(close: Matrix, day: NDArray[np.int64], out: NDArray[np.uint8]) -> None:
    for symbol in range(close.shape[0]):
        days = LONG_AGO
        for row in range(close.shape[1]):
            if not np.isnan(close[symbol, row]):
                days = 0
            elif days < LONG_AGO and day[row] != day[row - 1]:
                days += 1
            out[symbol, row] = days


@compiled(nogil=True, allocates=False)
def _repeat_last_bar(values: Matrix, close: Matrix, out: Matrix) -> None:
    for symbol in range(close.shape[0]):
        last = np.nan
        for row in range(close.shape[1]):
            if not np.isnan(close[symbol, row]):
                last = values[symbol, row]
            out[symbol, row] = last

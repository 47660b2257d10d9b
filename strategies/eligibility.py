"""This module says which symbols count on each row: the members that have had a first bar and are not delisted.

A symbol without a bar may be shut for the night, on holiday, halted or delisted, and at the time nobody can tell which.
So the symbol still counts until it has had no bar for `DAYS_TO_DELISTING` dates.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from strategies.arrays import by_symbol

Mask = NDArray[np.bool_]

DAYS_TO_DELISTING = 30  # a symbol is taken to be delisted after this many dates on which only other symbols have bars
LONG_AGO = 255  # the count of days without a bar stops here, and has this value before a symbol's first bar

_days_away: WeakKeyDictionary[Bars, NDArray[np.uint8]] = WeakKeyDictionary()


def listed(bars: Bars, days: int = DAYS_TO_DELISTING) -> Mask:
    """Return a `time × symbol` mask that is true from a symbol's first bar until it has had no bar for `days` dates.

    The mask becomes true again if the symbol's bars resume.
    """
    if bars not in _days_away:
        away = np.empty(bars.traded.close.shape, np.uint8, order="F")
        _count_days_away(by_symbol(bars.traded.close), day_numbers(bars.times), away.T)
        _days_away[bars] = away
    return _days_away[bars] < days


def eligible(bars: Bars, days: int = DAYS_TO_DELISTING) -> Mask:
    """Return a `time × symbol` mask of the symbols that are index members and have had a bar in the last `days` dates.

    Without a list of members, every symbol is a member.
    """
    if bars.membership is None:
        return listed(bars, days)
    return listed(bars, days) & bars.membership


def equal_share(bars: Bars) -> Matrix | float:
    """Return the weight 1/N, by which to multiply a signal of 0s and 1s.

    N is the number of symbols, and the result is one number. With a list of members the result is a `time × symbol`
    array: N is the number of that row's members that have prices, and the share of any other symbol is 0.
    """
    if bars.membership is None:
        return 1 / len(bars.symbols)
    counted = eligible(bars)
    return np.asarray(counted / np.maximum(counted.sum(axis=1, keepdims=True), 1))


def share_equally(signal: Matrix, bars: Bars) -> Matrix:
    """Multiply a `time × symbol` signal by the equal weight 1/N in place, which saves a sweep a copy, and return it."""
    if len(bars.symbols) > 1 or bars.membership is not None:
        signal *= equal_share(bars)
    return signal


def member_rows(bars: Bars) -> Mask:
    """Return a mask of the rows on which at least one index member has a bar. Without a list of members, that is all.

    Calendars count only these rows, so that a non-member that trades on other days cannot shift a rebalance or a refit.
    """
    if bars.membership is None:
        return np.ones(len(bars), bool)
    return np.asarray((bars.membership & ~np.isnan(bars.traded.close)).any(axis=1))


def as_of_last_bar(values: Matrix, close: Matrix) -> Matrix:
    """Return a copy of `values` in which each cell where `close` is NaN repeats the value from the symbol's last bar.

    Both arrays are `time × symbol`. Unlike a forward fill, this also repeats a value that is NaN.
    """
    result = np.empty(values.shape, order="F")
    _repeat_last_bar(by_symbol(values), by_symbol(close), result.T)
    return result


@compiled(nogil=True, allocates=False)
def _count_days_away(close: Matrix, day: NDArray[np.int64], out: NDArray[np.uint8]) -> None:
    """Write to `out` how many dates have begun since each symbol's last bar, up to `LONG_AGO`.

    `close` and `out` are `symbol × time`, and `day` is the day number of each row.
    """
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
    """Copy `values` to `out`, but where `close` is NaN repeat the last value that had a close.

    All are `symbol × time`.
    """
    for symbol in range(close.shape[0]):
        last = np.nan
        for row in range(close.shape[1]):
            if not np.isnan(close[symbol, row]):
                last = values[symbol, row]
            out[symbol, row] = last

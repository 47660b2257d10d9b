"""Targets stand until they are replaced: NaN is no opinion, and a row without a bar has none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.arrays import by_symbol
from strategies.eligibility import Mask, listed
from strategies.stepping.signals import Signals


class Plan(NamedTuple):
    """All that a strategy asks of an account, for every row of the bars."""

    targets: Matrix  # row t is the weight wanted in each symbol, knowing the bars up to t. NaN is no opinion
    rebalance_rows: NDArray[np.int64] = np.empty(0, np.int64)  # rising; on these even unchanged targets are traded to
    signals: Signals | None = None  # of a per-bar strategy, whose `targets` are 1 wherever its step is to run


def standing(targets: Matrix, bars: Bars) -> Matrix:
    """The target in force on each row: the last number given on a bar of that symbol, NaN before the first."""
    result = np.empty(targets.shape, order="F")
    _carry_forward(by_symbol(targets), by_symbol(bars.traded.close), result.T)
    return result


def standing_at(targets: Matrix, bars: Bars, rows: ArrayLike, columns: ArrayLike) -> Matrix:
    """`standing(...)[rows, columns]`, without the whole array. Row -1 is before the first."""
    rows, columns = (np.array(each, np.int64) for each in np.broadcast_arrays(rows, columns))
    found = np.empty(len(rows))
    _look_back(by_symbol(targets), bars.traded.close.T, rows, columns, found)
    return found


def gross_weight(targets: Matrix, bars: Bars) -> Matrix:
    """On each row, the sum of the sizes of the listed symbols' standing targets."""
    gross = np.zeros(len(bars))
    _add_standing(by_symbol(targets), bars.traded.close.T, listed(bars).T, gross)
    return gross


def members_only(targets: Matrix, bars: Bars) -> Matrix:
    """Zero for non-members, but only once there is a target for a member: a zero would pass for being ready."""
    if bars.membership is None:
        return targets
    result = np.asfortranarray(np.where(bars.membership, targets, np.nan))
    ready = first_opinion(result, bars)
    np.copyto(result[ready:], 0.0, where=~bars.membership[ready:])
    return result


def first_opinion(targets: Matrix, bars: Bars) -> int:
    """The first row with a target that counts, or the number of rows if there is none."""
    return first_row_with_opinion(by_symbol(targets), bars.traded.close.T)


@compiled(nogil=True, allocates=False)
def _add_standing(targets: Matrix, close: Matrix, counted: Mask, gross: Matrix) -> None:
    for symbol in range(targets.shape[0]):
        last = 0.0
        for row in range(targets.shape[1]):
            if _counts(targets[symbol, row], close[symbol, row]):
                last = abs(targets[symbol, row])
            gross[row] += last if counted[symbol, row] else 0.0


@compiled(nogil=True, allocates=False)
def _look_back(
    targets: Matrix, close: Matrix, rows: NDArray[np.int64], symbols: NDArray[np.int64], out: Matrix
) -> None:
    for i in range(len(rows)):
        last = last_opinion(targets, close, symbols[i], rows[i])
        out[i] = targets[symbols[i], last] if last >= 0 else np.nan


@inlined
def last_opinion(targets: Matrix, close: Matrix, symbol: int, row: int) -> int:
    """The row of the target that stands on this one, or -1. For compiled code, on `symbol × time` arrays."""
    while row >= 0 and not _counts(targets[symbol, row], close[symbol, row]):
        row -= 1
    return row


@inlined
def _counts(target: float, close: float) -> bool:
    return not (np.isnan(target) or np.isnan(close))


@compiled(nogil=True, allocates=False)
def _carry_forward(targets: Matrix, close: Matrix, out: Matrix) -> None:
    for symbol in range(targets.shape[0]):
        last = np.nan
        for row in range(targets.shape[1]):
            if _counts(targets[symbol, row], close[symbol, row]):
                last = targets[symbol, row]
            out[symbol, row] = last


@compiled(allocates=False)
def first_row_with_opinion(targets: Matrix, close: Matrix) -> int:
    """The same for compiled code, on `symbol × time` arrays."""
    for row in range(targets.shape[1]):
        for symbol in range(targets.shape[0]):
            if _counts(targets[symbol, row], close[symbol, row]):
                return row
    return int(targets.shape[1])

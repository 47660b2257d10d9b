"""This module defines the `Plan` that a strategy gives the engine, and finds which target is in force on a row.

A target stands until another replaces it. A target is an "opinion" only if it is a number and its symbol has a bar on
that row. Any other target is ignored, and the previous one stands.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.arrays import by_symbol
from strategies.context import NO_ROWS
from strategies.eligibility import Mask, as_of_last_bar, listed
from strategies.stepping.signals import Signals


class Plan(NamedTuple):
    """Everything that a strategy asks of an account, for every row of the bars."""

    # The weight wanted in each symbol, as `time × symbol`. Row t uses only the bars up to t. NaN keeps the last target.
    targets: Matrix
    # The rows, in ascending order, on which every symbol is traded back to its target even if that has not changed.
    rebalance_rows: NDArray[np.int64] = NO_ROWS
    # Only a per-bar strategy has signals. Its `targets` are not weights: they are 1 wherever its step is to be called.
    signals: Signals | None = None
    # With a list of members: each row's gross weight as the strategy gave it, before non-members' targets were dropped.
    gross_asked: Matrix | None = None


def standing(targets: Matrix, bars: Bars) -> Matrix:
    """Return the target in force on each row, as `time × symbol`.

    That is the last number that was given on a row where the symbol has a bar. Before the first it is NaN.
    """
    return as_of_last_bar(targets, np.where(np.isnan(targets), np.nan, bars.traded.close))


def targets_in_force_at(targets: Matrix, bars: Bars, rows: ArrayLike, columns: ArrayLike) -> Matrix:
    """Return the target in force at each pair of a row and a symbol's column, or NaN where none has been given yet.

    This equals `standing(targets, bars)[rows, columns]` without computing the whole array. Row -1 means before the
    first row, and gives NaN.
    """
    rows, columns = (np.array(each, np.int64) for each in np.broadcast_arrays(rows, columns))
    result = np.empty(len(rows))
    _find_standing(by_symbol(targets), bars.traded.close.T, rows, columns, result)
    return result


def gross_weight(targets: Matrix, bars: Bars) -> Matrix:
    """Return, for each row, the sum of the absolute targets in force. Delisted symbols are left out."""
    gross = np.zeros(len(bars))
    _add_gross_weights(by_symbol(targets), bars.traded.close.T, listed(bars).T, gross)
    return gross


def members_only(targets: Matrix, bars: Bars) -> Matrix:
    """Return the targets with 0 wherever a symbol is not an index member, so that a symbol that leaves is sold.

    Until some member has a target, non-members get NaN instead, because a 0 would end the strategy's warm-up early.
    """
    if bars.membership is None:
        return targets
    result = np.asfortranarray(np.where(bars.membership, targets, np.nan))
    ready = first_target_row(result, bars)
    np.copyto(result[ready:], 0.0, where=~bars.membership[ready:])
    return result


def first_target_row(targets: Matrix, bars: Bars) -> int:
    """Return the row on which the warm-up ends: the first where a symbol has both a bar and a target that is not NaN.

    If there is no such row, return the number of rows.
    """
    return find_first_target_row(by_symbol(targets), bars.traded.close.T)


@compiled(nogil=True, allocates=False)
def _add_gross_weights(targets: Matrix, close: Matrix, counted: Mask, gross: Matrix) -> None:
    """Add the absolute target in force for each `counted` symbol to that row's `gross`. Inputs are `symbol × time`."""
    for symbol in range(targets.shape[0]):
        last = 0.0
        for row in range(targets.shape[1]):
            if _is_opinion(targets[symbol, row], close[symbol, row]):
                last = abs(targets[symbol, row])
            gross[row] += last if counted[symbol, row] else 0.0


@compiled(nogil=True, allocates=False)
def _find_standing(
    targets: Matrix, close: Matrix, rows: NDArray[np.int64], symbols: NDArray[np.int64], out: Matrix
) -> None:
    """Write to `out[i]` the target in force for `symbols[i]` on `rows[i]`, or NaN. `targets` is `symbol × time`."""
    for i in range(len(rows)):
        last = last_target_row(targets, close, symbols[i], rows[i])
        out[i] = targets[symbols[i], last] if last >= 0 else np.nan


@inlined
def last_target_row(targets: Matrix, close: Matrix, symbol: int, row: int) -> int:
    """Return the last row up to `row` on which the symbol has both a bar and a target, or -1 if there is none.

    That row's target is the one in force. Only compiled code may call this, and the arrays are `symbol × time`.
    """
    while row >= 0 and not _is_opinion(targets[symbol, row], close[symbol, row]):
        row -= 1
    return row


@inlined
def _is_opinion(target: float, close: float) -> bool:
    """Return whether a target takes effect: it must be a number, and its symbol must have a bar on that row."""
    return not (np.isnan(target) or np.isnan(close))


@compiled(allocates=False)
def find_first_target_row(targets: Matrix, close: Matrix) -> int:
    """Return the first row on which any symbol has both a bar and a target, or the number of rows if none has.

    The arrays are `symbol × time`. Compiled code can call this too.
    """
    for row in range(targets.shape[1]):
        for symbol in range(targets.shape[0]):
            if _is_opinion(targets[symbol, row], close[symbol, row]):
                return row
    return int(targets.shape[1])

"""The neural strategies stand down when their edge is gone. This module decides how far their tilts are trusted.

It follows what the full tilts would have earned after costs, whether or not they were traded. So trust can come back.
"""

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from strategies.arrays import by_symbol
from strategies.eligibility import Mask, member_rows
from strategies.forecasting.inputs.batch import Indexes

RECORD_BARS = 504  # A result's weight falls to nothing in a straight line over this many bars.
YEAR = 252  # bars


def recent_sharpe(bars: Bars, positions: Matrix, cost: Matrix) -> Matrix:
    """Return the recent Sharpe ratio after costs of holding `positions`, as a column with one value for each row.

    `positions` are weights that are wanted at a close and traded at the next open, and `cost` is what a trade costs as
    a fraction of its value. Both are `time × symbol`. The ratio is per YEAR bars, and the time before the first
    position counts as earning nothing, so a short record has to be better to give the same ratio.
    """
    results = np.zeros(len(bars))
    member = np.asfortranarray(bars.members).T
    by_name = np.argsort(bars.symbols)
    _add_results(
        by_symbol(positions), by_symbol(cost), by_symbol(bars.open), by_symbol(bars.close), member, by_name, results
    )
    counted = member_rows(bars)
    sharpe = np.zeros(np.count_nonzero(counted) + 1)
    _fading_sharpe(results[counted], sharpe[1:])
    return sharpe[np.cumsum(counted), None]


def trust(sharpe: Matrix | float) -> Matrix:
    """Return the share of its tilts that a strategy trades: none at a recent Sharpe ratio of 0, and all from 1."""
    return np.asarray(np.clip(sharpe, 0, 1))


@compiled(nogil=True, allocates=False)
def _add_results(
    positions: Matrix, cost: Matrix, open_: Matrix, close: Matrix, member: Mask, by_name: Indexes, results: Matrix
) -> None:
    """Add to `results` what each symbol's position earned on each row, less the cost of trading to it at the open.

    The arrays are `symbol × time`, and `by_name` is the order in which to add the symbols. A position is kept over a
    missing bar, and dropped when its symbol stops being a member. A position of NaN counts as none.
    """
    for symbol in by_name:
        held = wanted = fee = 0.0
        last_close = 1.0
        for row in range(len(results)):
            if not member[symbol, row]:
                held = wanted = 0.0
            elif not np.isnan(close[symbol, row]):
                overnight = held * (open_[symbol, row] / last_close - 1)
                by_day = wanted * (close[symbol, row] / open_[symbol, row] - 1)
                results[row] += overnight + by_day - fee * abs(wanted - held)
                held = wanted
                wanted = 0.0 if np.isnan(positions[symbol, row]) else positions[symbol, row]
                fee = cost[symbol, row]
                last_close = close[symbol, row]


@compiled(nogil=True, allocates=False)
def _fading_sharpe(results: Matrix, sharpe: Matrix) -> None:
    """Write to `sharpe` the Sharpe ratio of the RECORD_BARS results up to each row, in which newer ones count more.

    Each row is summed afresh, so that its bits are the same however much older history there is.
    """
    total_weight = RECORD_BARS * (RECORD_BARS + 1) / 2
    for row in range(len(results)):
        total = squares = 0.0
        for age in range(min(RECORD_BARS, row + 1)):
            weighted = (RECORD_BARS - age) * results[row - age]
            total += weighted
            squares += weighted * results[row - age]
        if squares > 0:
            sharpe[row] = total * np.sqrt(YEAR / (squares * total_weight))

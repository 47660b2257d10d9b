"""This module computes the labels that the network learns to forecast, and the row on which each became known."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from data.bars import Bars, Matrix
from data.history import OPEN
from strategies.eligibility import Mask, member_rows
from strategies.forecasting.inputs.batch import Floats, Indexes
from strategies.forecasting.inputs.scanner import ModelInputs

HORIZONS = (1, 5, 20)
# A rank is learned for the next close, and for the stretch from the next open that each of HORIZONS adds to the one
# before. The long stretches get less weight, because they overlap from day to day and so are easily learned by heart.
RANK_WEIGHTS = np.array([1.0, 1.0, 0.6, 0.3])
LEAST_MEMBERS = 20  # A row needs this many members for a rank among them to teach anything.
LARGEST_RANK = 3.0  # A return that stands in for a rank is clipped to this many units of volatility.
LIMIT = 30.0  # Returns are clipped to this many units of volatility, so that one wild bar cannot decide a fit.
NEVER = np.iinfo(np.int32).max  # stands for the row of a label that never becomes known


class Labels(NamedTuple):
    """What followed each entry of some `ModelInputs`.

    Returns are in units of the entry's volatility, and a return over n bars is divided by sqrt(n).
    """

    ranks: Floats  # entry × RANK_WEIGHTS, and multiplied by those weights
    returns: Floats  # entry × HORIZONS: the return from this close to the close that many bars later
    close: Matrix  # the return from this close to the close `closes` bars later
    known: Indexes  # the row whose close reveals all of these, or NEVER if the symbol stops being a member first
    is_ranked: Mask  # If this is False, then `ranks` holds clipped returns in place of ranks.


class Labeller:
    """Looks ahead in the bars to compute the labels for model inputs."""

    def __init__(self, bars: Bars) -> None:
        """Link each bar to the same symbol's next bar. A cell is an index into a flattened `time × symbol` array."""
        self._open = bars.traded.adjusted(OPEN).ravel("F")
        self._close = bars.close.ravel("F")
        self._periods = np.cumsum(member_rows(bars)) - 1
        # Each cell points to the symbol's next bar, if the symbol is a member then. Otherwise it points to cell 0.
        self._next = np.zeros(bars.close.size, np.min_scalar_type(-bars.close.size))
        for column in range(len(bars.symbols)):
            priced = np.flatnonzero(~np.isnan(bars.close[:, column]))
            first = column * len(bars)
            self._next[first + priced[:-1]] = (first + priced[1:]) * bars.members[priced[1:], column]
        self._next[0] = 0  # Cell 0 points to itself, so a broken chain stays at 0.

    def labels(self, inputs: ModelInputs, closes: int = 1) -> Labels:
        """Return what followed each entry of `inputs`, counting bars in the symbol's own history.

        An entry is not ranked if its row has too few members, or if its symbol missed a bar, since its later outcome
        would then leak into the other members' ranks.
        """
        reach = 1 + max(closes, *HORIZONS)
        # cells[k] will hold the cell of each entry's k-th next bar.
        cells = [inputs.column * len(self._periods) + inputs.row]
        for _ in range(reach):
            cells.append(self._next.take(cells[-1]))
        answered = cells[-1] > 0
        known = np.where(answered, cells[-1] - cells[0] + inputs.row, NEVER)
        on_time = answered & (self._periods.take(known, mode="clip") == self._periods[inputs.row] + reach)
        is_ranked = on_time & (np.bincount(inputs.row, on_time)[inputs.row] >= LEAST_MEMBERS)

        def returns(prices: Matrix, spans: Iterable[tuple[int, int]]) -> Matrix:
            """Return each entry's returns in label units, with a column for each (begin, end) pair of later bars."""
            changes = [(prices[cells[end]] / prices[cells[begin]] - 1) / (end - begin) ** 0.5 for begin, end in spans]
            return np.clip(np.where(answered, changes, 0) / inputs.volatility, -LIMIT, LIMIT).T

        to_closes = returns(self._close, [(0, bars) for bars in (*HORIZONS, closes)])
        stretches = itertools.pairwise(1 + bars for bars in (0, *HORIZONS))
        moves = np.hstack([to_closes[:, :1], returns(self._open, stretches)])
        ranks = np.clip(moves, -LARGEST_RANK, LARGEST_RANK)
        ranks[is_ranked] = _normal_ranks((moves * inputs.volatility[:, None])[is_ranked], inputs.row[is_ranked])
        return Labels(
            (ranks * RANK_WEIGHTS).astype(np.float32),
            to_closes[:, :-1].astype(np.float32),
            to_closes[:, -1],
            known,
            is_ranked,
        )


def _normal_ranks(returns: Matrix, row: Indexes) -> Matrix:
    """Return each return's rank among those in its column that share its row, mapped to a standard normal curve.

    As a training target this ignores the market's own move, and limits the effect of a wild return.
    """
    ranks = pd.DataFrame(returns).groupby(row).rank().to_numpy()
    return np.asarray(ndtri((ranks - 0.5) / np.bincount(row)[row, None]))

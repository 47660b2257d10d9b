"""What the network is taught to forecast, and the bar on which each answer became known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from strategies.forecasting.features import Rows

NEVER = np.iinfo(np.int32).max
LIMIT = 30.0  # in units of volatility: one wild bar must not decide a fit


class Labels(NamedTuple):
    """One for each of the `Rows`, in units of its volatility."""

    next_close: Matrix  # the return from this close to the next
    ahead: Matrix  # from the next open to the open `horizon` bars later, per root of a bar: what an order can earn
    opening: Matrix  # the first bar of that
    known: NDArray[np.int32]  # the row by whose close all have happened


def label(bars: Bars, rows: Rows, horizon: int) -> Labels:
    next_close, ahead, opening = (np.zeros(bars.close.shape, order="F") for _ in range(3))
    known = np.full(bars.close.shape, NEVER, np.int32, order="F")
    for column in range(len(bars.symbols)):
        own = np.flatnonzero(~np.isnan(bars.close[:, column]))
        close, open_, answered = bars.close[own, column], bars.open[own, column], own[: -1 - horizon]
        next_close[own[:-1], column] = close[1:] / close[:-1] - 1
        ahead[answered, column] = (open_[1 + horizon :] / open_[1:-horizon] - 1) / horizon**0.5
        opening[own[:-2], column] = open_[2:] / open_[1:-1] - 1
        known[answered, column] = own[1 + horizon :]
    cells = rows.row, rows.column
    scaled = (np.clip(returns[cells] / rows.volatility, -LIMIT, LIMIT) for returns in (next_close, ahead, opening))
    return Labels(next(scaled), next(scaled), next(scaled), known[cells])


def against_the_others(outcome: Matrix, rows: Rows, labels: Labels, horizon: int) -> Matrix:
    """An outcome less the other symbols' mean on its row: the market's noise no longer hides which did better."""
    prompt = labels.known == rows.row + 1 + horizon  # one that a gap delays would carry later news into the rest
    counted = outcome * prompt
    total, count = np.bincount(rows.row, counted)[rows.row], np.bincount(rows.row, prompt)[rows.row]
    others: Matrix = (total - counted) / np.maximum(count - prompt, 1)
    return outcome - others

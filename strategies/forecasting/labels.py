"""What the network is taught to forecast, and the bar on which each answer became known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from strategies.eligibility import member_rows
from strategies.forecasting.features import Features

NEVER = np.iinfo(np.int32).max
LIMIT = 30.0  # in units of volatility: one wild bar must not decide a fit


class Labels(NamedTuple):
    """One for each of the `Features`, in units of its volatility."""

    close: Matrix  # the return from this close to the one `closes` bars later, per root of a bar
    ahead: Matrix  # from the next open to the open `horizon` bars later, per root of a bar: what an order can earn
    opening: Matrix  # the first bar of that
    known: NDArray[np.int32]  # the row by whose close all have happened; NEVER if the symbol stops being a member first
    period: NDArray[np.int64]  # the row, not counting those on which no member has a bar
    prompt: NDArray[np.bool_]  # whether no gap in its bars delayed the answer


def compute_labels(bars: Bars, features: Features, horizon: int, closes: int = 1) -> Labels:
    """`closes` is at most `horizon`."""
    to_close, ahead, opening = (np.zeros(bars.close.shape, order="F") for _ in range(3))
    known = np.full(bars.close.shape, NEVER, np.int32, order="F")
    for column in range(len(bars.symbols)):
        own = np.flatnonzero(~np.isnan(bars.close[:, column]))
        close, open_, answered = bars.close[own, column], bars.open[own, column], own[: -1 - horizon]
        to_close[own[:-closes], column] = (close[closes:] / close[:-closes] - 1) / closes**0.5
        ahead[answered, column] = (open_[1 + horizon :] / open_[1:-horizon] - 1) / horizon**0.5
        opening[own[:-2], column] = open_[2:] / open_[1:-1] - 1
        bars_outside = np.cumsum(~bars.members[own, column])
        stayed = bars_outside[1 + horizon :] == bars_outside[: -1 - horizon]
        known[answered[stayed], column] = own[1 + horizon :][stayed]
    cells = features.row, features.column
    periods = np.cumsum(member_rows(bars)) - 1
    period, known_row = periods[features.row], known[cells]
    prompt = (known_row != NEVER) & (periods.take(known_row, mode="clip") == period + 1 + horizon)

    def scaled(returns: Matrix) -> Matrix:
        return np.clip(returns[cells] / features.volatility, -LIMIT, LIMIT)

    return Labels(scaled(to_close), scaled(ahead), scaled(opening), known_row, period, prompt)


def excess_over_peers(outcome: Matrix, features: Features, labels: Labels) -> Matrix:
    """An outcome less the other members' mean on its row: the market's noise no longer hides which did better."""
    prompt = labels.prompt  # one that a gap delays would carry later news into the rest
    counted = outcome * prompt
    total, count = np.bincount(features.row, counted)[features.row], np.bincount(features.row, prompt)[features.row]
    others: Matrix = (total - counted) / np.maximum(count - prompt, 1)
    return outcome - others

"""Rebalancing: new targets on a calendar, and a trade back to them even where they are the old ones."""

from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError, unknown
from strategies.arrays import as_numbers
from strategies.constants import TOLERANCE
from strategies.context import request_rebalances
from strategies.eligibility import as_of_last_bar, eligible, member_rows

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
PATIENCE = 2  # rows to wait for a symbol on holiday


def rebalance(targets: ArrayLike, bars: Bars, every: str = "month") -> Matrix:
    """Take the targets of the first bar of each day, week, month, quarter or year, and keep them until the next.

    On that bar every symbol is traded back to its target, whatever the strategy then does with the result.
    It waits up to two rows for a symbol that is on holiday. One that is still shut is not sold for it.
    """
    rows = rebalance_rows(bars, every)
    request_rebalances(bars, rows)
    taken = _targets_on(rows, _like_bars(targets, bars), bars)
    latest = np.searchsorted(rows, np.arange(len(bars)), "right")
    kept = np.vstack([np.full(len(bars.symbols), np.nan), taken])[latest]
    return cast(Matrix, bars.frame(kept)) if isinstance(targets, pd.DataFrame | pd.Series) else kept


def rebalance_rows(bars: Bars, every: str) -> NDArray[np.int64]:
    """The first row of each period, or one of the next two if a member is on holiday."""
    if every not in PERIODS:
        raise unknown("period", every, PERIODS)
    rows = np.flatnonzero(member_rows(bars))
    period = bars.times[rows].to_period(PERIODS[every]).astype("int64").to_numpy()
    starts = np.flatnonzero(np.diff(period, prepend=period[:1] - 1))
    if every == "day":
        return rows[starts]
    present = ~np.isnan(bars.traded.close)[rows]
    expected = np.zeros(present.shape, bool)
    for back in range(1, PATIENCE + 1):
        expected[back:] |= present[:-back]
    on_holiday = np.asarray((expected & ~present & bars.members[rows]).any(axis=1))
    for _ in range(PATIENCE):
        starts += on_holiday[starts]
        starts = starts[starts < len(rows)]
    return rows[np.unique(starts)]


def _like_bars(targets: ArrayLike, bars: Bars) -> Matrix:
    """One column stands for every symbol, and a DataFrame is matched by its labels."""
    if isinstance(targets, pd.DataFrame) and set(targets.columns) == set(bars.symbols):
        targets = targets[list(bars.symbols)]
    weights, shape = as_numbers(targets), bars.traded.close.shape
    if weights.shape not in (shape, (len(bars), 1), (len(bars),)):
        raise InputError(f"rebalance needs targets of shape {shape}, one row per bar, not {weights.shape}.")
    return np.broadcast_to(weights.reshape(len(bars), -1), shape)


def _targets_on(rows: NDArray[np.int64], targets: Matrix, bars: Bars) -> Matrix:
    """Zero for a symbol that is not eligible, unless the whole row has no opinion."""
    counted = eligible(bars)
    taken = np.where(counted[rows], targets[rows], np.nan)
    # Arithmetic on a missing price gives NaN, and a comparison with it gives 0. Neither is a wish to sell.
    carried = counted[rows] & np.isnan(bars.traded.close[rows]) & (np.isnan(taken) | (taken == 0))
    if carried.any():
        taken = np.where(carried, as_of_last_bar(targets, bars.traded.close)[rows], taken)
        # The open symbols may have shared out the whole account among themselves. Then they make room.
        asked = _gross(np.where(counted, targets, 0))
        limit = np.maximum.accumulate(np.maximum(asked, 1))[rows]
        over = _gross(taken) > limit * (1 + TOLERANCE)
        taken[over] = _scaled_to(limit[over], taken[over], fixed=carried[over])
    return np.where(counted[rows] | np.isnan(taken).all(axis=1, keepdims=True), taken, 0.0)


def _scaled_to(limit: Matrix, weights: Matrix, fixed: NDArray[np.bool_]) -> Matrix:
    """Rows brought down to a gross weight. The `fixed` weights give way only if they are over it by themselves."""
    kept, others = _gross(weights * fixed), _gross(weights * ~fixed)
    room = np.maximum(limit - kept, 0)
    others_scale = np.divide(room, others, out=np.zeros(len(room)), where=others > 0)
    fixed_scale = limit / np.maximum(kept, limit)
    return weights * np.where(fixed, fixed_scale[:, None], others_scale[:, None])


def _gross(weights: Matrix) -> Matrix:
    return np.asarray(np.nansum(np.abs(weights), axis=1))

"""This module rebalances on a calendar: it takes new targets once a period, and has the account traded back to them."""

from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.arrays import as_numbers
from strategies.constants import TOLERANCE
from strategies.context import request_rebalances
from strategies.eligibility import as_of_last_bar, eligible, member_rows
from strategies.indicators.trading_days import PERIODS, period_ends

MAX_WAIT = 2  # a rebalance waits at most this many rows for a symbol whose market is on holiday


def rebalance(targets: ArrayLike, bars: Bars, every: str = "month", on: str = "first") -> Matrix:
    """Take the targets of the first bar of each day, week, month, quarter or year, and keep them until the next.

    On that bar every symbol is traded back to its target, even if the target is unchanged, and whatever the strategy
    then does with the result. The rebalance waits up to two rows for a symbol whose market is on holiday. If that
    market is still shut, the symbol is not sold just because it has no price.

    With `on="last"` the targets are those of each period's last bar, and the orders fill as the next period opens.
    """
    rows = rebalance_rows(bars, every, on)
    request_rebalances(bars, rows)
    taken = _targets_on(rows, broadcast_to_bars(targets, bars, "rebalance needs targets"), bars)
    kept = keep_until_next(taken, rows, bars)
    return cast(Matrix, bars.frame(kept)) if isinstance(targets, pd.DataFrame | pd.Series) else kept


def keep_until_next(targets: Matrix, rows: NDArray[np.int64], bars: Bars) -> Matrix:
    """Spread the targets of some `rows` over all the bars. Each stands until the next, with NaN before the first."""
    latest = np.searchsorted(rows, np.arange(len(bars)), "right")
    return np.vstack([np.full(len(bars.symbols), np.nan), targets])[latest]


def rebalance_rows(bars: Bars, every: str, on: str = "first") -> NDArray[np.int64]:
    """Return the rows on which to rebalance: the "first" or the "last" row of each "day", "week" and so on.

    If a period's last row was not known at the time to be the last, the first row of the next period stands in for it.

    Except for daily rebalancing, a row is put off by up to `MAX_WAIT` rows while a member is on holiday, which means
    that it has no bar although it had one just before.
    """
    if every not in PERIODS:
        raise unknown_name_error("period", every, PERIODS)
    if on not in ("first", "last"):
        raise InputError(f'A rebalance is on="first" or on="last" bar of its period, not {on!r}.')
    counted = member_rows(bars)
    rows = np.flatnonzero(counted)
    period = bars.times[rows].to_period(PERIODS[every]).astype("int64").to_numpy()
    starts = np.flatnonzero(np.diff(period, prepend=period[:1] - 1))
    if on == "last":
        known_last = np.flatnonzero(period_ends(bars, every, counted)[1][rows])
        stand_ins = np.setdiff1d(starts[1:], known_last + 1)
        starts = np.union1d(known_last, stand_ins)
    if every == "day":
        return rows[starts]
    has_bar = ~np.isnan(bars.traded.close)[rows]
    had_recent_bar = np.zeros(has_bar.shape, bool)
    for back in range(1, MAX_WAIT + 1):
        had_recent_bar[back:] |= has_bar[:-back]
    on_holiday = np.asarray((had_recent_bar & ~has_bar & bars.members[rows]).any(axis=1))
    for _ in range(MAX_WAIT):
        starts += on_holiday[starts]
        starts = starts[starts < len(rows)]
    return rows[np.unique(starts)]


def broadcast_to_bars(targets: ArrayLike, bars: Bars, rule: str) -> Matrix:
    """Return a user's targets or conditions as a `time × symbol` array, or raise `InputError` if they do not fit.

    A single column applies to every symbol, and a DataFrame's columns are matched to the symbols by name. `rule` is the
    start of the error message.
    """
    if isinstance(targets, pd.DataFrame) and set(targets.columns) == set(bars.symbols):
        targets = targets[list(bars.symbols)]
    weights = as_numbers(targets, f"{rule} that are real numbers")
    shape = bars.traded.shape
    if weights.shape not in (shape, (len(bars), 1), (len(bars),)):
        raise InputError(f"{rule} of shape {shape}, one row per bar, not {weights.shape}.")
    return np.broadcast_to(weights.reshape(len(bars), -1), shape)


def _targets_on(rows: NDArray[np.int64], targets: Matrix, bars: Bars) -> Matrix:
    """Return the targets to trade to on each of the rebalance `rows`, as `len(rows) × symbol`.

    A symbol that is not eligible gets 0, unless the whole row is NaN. A symbol whose market is shut keeps the target of
    its last bar. If that takes the row over its usual gross weight, the other symbols are scaled down.
    """
    counted = eligible(bars)
    taken = np.where(counted[rows], targets[rows], np.nan)
    # Arithmetic on a missing price gives NaN, and a comparison with one gives 0. Neither means that the strategy wants
    # to sell, so such a target is replaced by the one from the symbol's last bar.
    carried = counted[rows] & np.isnan(bars.traded.close[rows]) & (np.isnan(taken) | (taken == 0))
    if carried.any():
        taken = np.where(carried, as_of_last_bar(targets, bars.traded.close)[rows], taken)
        # The symbols whose markets are open may have been given the whole account, and must then make room. The limit
        # is 1, or the largest gross weight that the strategy has asked for so far.
        asked = _gross_weight(np.where(counted, targets, 0))
        limit = np.maximum.accumulate(np.maximum(asked, 1))[rows]
        over = _gross_weight(taken) > limit * (1 + TOLERANCE)
        taken[over] = _scaled_to(limit[over], taken[over], fixed=carried[over])
    return np.where(counted[rows] | np.isnan(taken).all(axis=1, keepdims=True), taken, 0.0)


def _scaled_to(limit: Matrix, weights: Matrix, fixed: NDArray[np.bool_]) -> Matrix:
    """Scale each row of `weights` so that its gross weight equals that row's `limit`, and return the result.

    The weights that are not `fixed` are scaled first. The `fixed` ones shrink only if they exceed the limit on their
    own.
    """
    fixed_gross = _gross_weight(weights * fixed)
    others_gross = _gross_weight(weights * ~fixed)
    room = np.maximum(limit - fixed_gross, 0)
    others_scale = np.divide(room, others_gross, out=np.zeros(len(room)), where=others_gross > 0)
    fixed_scale = limit / np.maximum(fixed_gross, limit)
    return weights * np.where(fixed, fixed_scale[:, None], others_scale[:, None])


def _gross_weight(weights: Matrix) -> Matrix:
    """Return the sum of the absolute weights on each row, counting NaN as 0."""
    return np.asarray(np.nansum(np.abs(weights), axis=1))

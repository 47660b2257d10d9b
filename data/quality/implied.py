"""Work out the dividends and splits that a close and an adjusted close imply.

The ratio of adjusted close to close is constant between events. At an event it rises by the number of shares that one
share becomes. A bar's events follow from that bar and earlier ones alone, and they stay the same if the vendor
multiplies all adjusted closes by one number.
"""

import math

import numpy as np

from data.history import CLOSE, DIVIDEND, SPLIT, Floats, Positions
from data.quality.reconciler import LEAST_SPLIT, reconcile

_FLOAT_NOISE = 6e-6  # Vendors compute in single precision, or print six digits.
_RECENT = 250  # The rounding of this many of the newest bars is reported.
_WIDEST = 300  # The logarithm of adjusted close / close is limited to this, so that its steps cannot overflow.


def book_implied_events(values: Floats, adjusted: Floats) -> tuple[Positions, float]:
    """Replace the events in `values` (FIELDS × time) by those that give the total return of the `adjusted` closes.

    A listed event is kept if it agrees with the adjusted close. Return the rows on which the adjusted close falls by
    something that is no reverse split, and how far rounding may have put the newest events off, as a share of price.
    """
    known = (adjusted > 0).nonzero()[0]
    close = values[CLOSE][known]
    rows, sizes, slacks, noise = _steps(close, adjusted[known])
    close_before = close[rows - 1]
    rows = known[rows]
    close, _, listed, listed_split = values[CLOSE:, rows]
    splits = np.ones(len(rows))
    # Nearly all steps are small rises without a listed split. Those are dividends, and need no closer look.
    for i in np.flatnonzero((np.abs(sizes) > math.log(LEAST_SPLIT)) | (listed_split != 1)):
        splits[i] = reconcile(math.exp(sizes[i]), [listed_split[i]], slacks[i]).split
    cash = sizes - np.log(splits)  # This is the part of each step that no split explains.
    misfits = np.abs(np.log1p(listed / close) - cash)
    # Yahoo reinvests a dividend at the close before, less the dividend. On a wild day that is far from this close.
    yahoo_misfits = np.abs(listed * splits / close_before + np.expm1(-cash))
    is_as_listed = (listed > 0) & ((misfits <= slacks + np.minimum(cash / 10, 0.002)) | (yahoo_misfits <= slacks))
    is_paid = cash > np.where(splits == 1, 0, slacks)
    is_loss = ~is_as_listed & (splits == 1) & (cash < 0)  # Nobody is charged a dividend, so shares are taken instead.
    values[DIVIDEND] = 0
    values[SPLIT] = 1
    values[DIVIDEND, rows] = np.select([is_as_listed, is_paid], [listed, close * np.expm1(cash)])
    values[SPLIT, rows] = np.where(is_loss, np.exp(cash), splits)
    return rows[is_loss], 2 * float(misfits[is_as_listed & (rows >= len(adjusted) - _RECENT)].max(initial=noise))


def _steps(close: Floats, adjusted: Floats) -> tuple[Positions, Floats, Floats, float]:
    """Find the rows on which an adjusted close shows a dividend or split, as a step in log(adjusted close / close).

    Return those rows, the size of each step, the rounding in each size, and the largest rounding on the newest rows.
    """
    level = np.log(adjusted / close).clip(-_WIDEST, _WIDEST)
    noise = np.zeros(len(level))
    is_step = np.zeros(len(level), bool)
    if np.ptp(level) > 2 * _FLOAT_NOISE:
        from data.quality.rounding import mark_steps  # This loads numba, which most files do not need.

        mark_steps(close, adjusted, level, _FLOAT_NOISE, _RECENT, noise, is_step)
    rows = np.flatnonzero(is_step)
    # Each step is measured from the one before, so that rounding errors cancel rather than add up.
    starts = np.append(0, rows)[:-1]
    return rows, level[rows] - level[starts], noise[rows] + noise[starts], noise[-_RECENT:].max(initial=_FLOAT_NOISE)

"""This module decides when the local model is refitted. The calendar fixes the dates, so later bars
cannot move them.
"""

import itertools

import numpy as np

from data.bars import Bars
from data.timeline import day_numbers
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.batch import WARM_UP, Indexes

LEAST_BARS = 250  # the bars of history that the first fit needs
GROWTH = 1.4  # History must grow by this factor to earn a refit within a year.


def refit_rows(bars: Bars) -> list[int]:
    """Return the rows on which the local model is refitted, once there are LEAST_BARS of history.

    They are the first bar of each year, and the first bar of any quarter (or any day, for intraday bars) by which the
    history has grown 40% since the last refit.
    """
    rows = np.flatnonzero(member_rows(bars))
    times = bars.times[rows]
    months = times.to_numpy().astype("datetime64[M]").view(np.int64)
    periods = day_numbers(times) if bars.intraday else months // 3
    refits: list[int] = []
    for history in (np.flatnonzero(np.diff(periods)) + 1).tolist():
        new_year = months[history] // 12 != months[history - 1] // 12
        if history >= LEAST_BARS and (not refits or new_year or history >= GROWTH * refits[-1]):
            refits.append(history)
    return [int(rows[history]) for history in refits]


def first_member_rows(bars: Bars) -> Indexes | slice:
    """Return the WARM_UP rows that begin the members' history, from which callers infer how often bars come.

    The members are those of the row on which a member first finishes its warm-up, so later bars cannot change the
    answer. Rows on which only non-members have a bar are skipped, because non-members may trade on other days.
    """
    if bars.membership is None:
        return slice(WARM_UP)
    rows = 2 * WARM_UP
    while True:  # Search ever more of the first rows, so that a long history costs no more than a short one.
        present = ~np.isnan(bars.traded.rows(slice(rows)).close)
        members = bars.membership[:rows]
        ready = (members & present & (present.cumsum(axis=0, dtype=np.int32) > WARM_UP)).any(axis=1)
        if ready.any():
            return np.flatnonzero(present[:, members[ready.argmax()]].any(axis=1))[:WARM_UP]
        if rows >= len(bars):
            return slice(WARM_UP)
        rows *= 4


def spans(refits: list[int], end: int) -> list[tuple[int, int]]:
    """Return the (first row, end row) that each refit serves: until the next refit, or until `end` for the last."""
    return list(itertools.pairwise([*refits, end]))

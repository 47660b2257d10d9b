"""When the network is refitted: on dates that the calendar fixes, whatever comes after them."""

import itertools

import numpy as np

from data.bars import Bars
from data.timeline import day_numbers
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.batch import WARM_UP, Indexes

LEAST_BARS = 250  # of history before the first fit
GROWTH = 1.4


def refit_rows(bars: Bars) -> list[int]:
    """The first bar of each year, and of any quarter (or day, for intraday bars) that finds 40% more history."""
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


def first_calendar(bars: Bars) -> Indexes | slice:
    """The rows of the first warm-up to end. Non-members have no say, for they may keep other days."""
    if bars.membership is None:
        return slice(WARM_UP)
    rows = 2 * WARM_UP
    while True:  # ever more of the first rows, so that a long history costs no more than a short one
        present, members = ~np.isnan(bars.traded.rows(slice(rows)).close), bars.membership[:rows]
        ready = (members & present & (present.cumsum(axis=0, dtype=np.int32) > WARM_UP)).any(axis=1)
        if ready.any():
            return np.flatnonzero(present[:, members[ready.argmax()]].any(axis=1))[:WARM_UP]
        if rows >= len(bars):
            return slice(WARM_UP)
        rows *= 4


def spans(refits: list[int], end: int) -> list[tuple[int, int]]:
    """Each refit's row, with the row at which the next takes over."""
    return list(itertools.pairwise([*refits, end]))

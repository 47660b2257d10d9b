"""Rebalancing: new targets on a calendar, and a trade back to them even where they are the old ones."""

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars
from sinnbot_runtime.errors import unknown
from strategies.eligibility import member_rows

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
PATIENCE = 2  # rows to wait for a symbol on holiday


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

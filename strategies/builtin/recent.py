"""This module lets a strategy skip the distant past when the daemon runs it.

The daemon reads only the targets since its last decision. If old bars have no effect on those targets, the strategy can
compute them from the recent bars alone.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from data.bars import Bars, Matrix
from strategies.eligibility import Mask, member_rows

_first_wanted = ContextVar("the first row whose targets will be read", default=0)


@contextlib.contextmanager
def targets_needed_from(row: int) -> Iterator[None]:
    """Tell the strategies that run inside this `with` block that their targets before `row` will not be read."""
    token = _first_wanted.set(row)
    try:
        yield
    finally:
        _first_wanted.reset(token)


def recent_bars(bars: Bars, memory: int, days: int, lead: int) -> Bars:
    """Return the last rows of `bars`: enough for a strategy that looks back `memory` bars to give the wanted targets.

    The daemon sets the first wanted row with `targets_needed_from`. A backtest wants every row, and gets all the bars.
    The `lead` rows before that one must be exact too, because the wanted targets depend on how theirs turned out.

    Before those rows, each symbol keeps `memory` bars, `memory` bars with a volume and `memory` bars as a member, or as
    many as it has. A symbol needs none if its last bar came more than `days` dates before them.
    """
    earlier = np.flatnonzero(member_rows(bars)[: _first_wanted.get()])[-lead:]
    wanted = int(earlier[0]) if len(earlier) else 0
    first = wanted - memory * 5 // 4  # this is enough for most symbols, even if they miss a bar now and then
    if first <= 0:
        return bars
    day_starts = np.flatnonzero(np.diff(bars.timeline.days[: wanted + 1].view(np.int64))) + 1
    recent_row = day_starts[-days - 1] if len(day_starts) > days else 0
    counts = np.count_nonzero(_bar_masks(bars.rows(slice(first, wanted))), axis=1)
    for column in np.flatnonzero((counts < memory).any(axis=0)):
        masks = _bar_masks(bars.only([bars.symbols[column]]))[:, :, 0]
        has_bar = masks[0]
        if has_bar[recent_row:].any():
            for mask in masks:
                needed_rows = np.flatnonzero(mask[:wanted])[-memory:]
                first = int(needed_rows.min(initial=first))
    return bars.since(first)


def pad_to_all_rows(targets: Matrix, bars: Bars) -> Matrix:
    """Extend targets that were computed on `recent_bars` to one row for each row of `bars`.

    Rows before the first one that the daemon wants are NaN, because too little history went into their targets.
    """
    if len(targets) == len(bars):
        return targets
    wanted = _first_wanted.get()
    padded = np.full(bars.traded.shape, np.nan, order="F")
    padded[wanted:] = targets[wanted - len(bars) :]
    return padded


def _bar_masks(bars: Bars) -> Mask:
    """Return three stacked `time × symbol` masks: has a bar, has a bar with a volume, and has a bar as a member."""
    has_bar = ~np.isnan(bars.traded.close)
    return np.array([has_bar, has_bar & (bars.traded.volume > 0), has_bar & bars.members])

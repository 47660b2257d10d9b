"""The daemon reads only the rows since its last decision. A strategy that forgets can then skip the distant past."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from data.bars import Bars, Matrix
from strategies.eligibility import Mask

_first_wanted = ContextVar("the first row whose targets will be read", default=0)


@contextlib.contextmanager
def wanting_rows_from(row: int) -> Iterator[None]:
    token = _first_wanted.set(row)
    try:
        yield
    finally:
        _first_wanted.reset(token)


def rows_needed(bars: Bars, memory: int, days: int) -> Bars:
    """The last rows, in which each symbol has `memory` bars before the first row wanted, or all that it has.

    That holds for its bars with a volume too, and for those as a member. One that has had no bar for more than
    `days` dates by then, and has none later, needs nothing.
    """
    wanted = _first_wanted.get()
    first = wanted - memory * 5 // 4  # which is enough for most symbols, though they miss a bar now and then
    if first <= 0:
        return bars
    dates = np.flatnonzero(np.diff(bars.timeline.days[: wanted + 1].view(np.int64))) + 1
    lately = dates[-days - 1] if len(dates) > days else 0
    counts = np.count_nonzero(_kinds_of_bar(bars.rows(slice(first, wanted))), axis=1)
    for column in np.flatnonzero((counts < memory).any(axis=0)):
        kinds = _kinds_of_bar(bars.only([bars.symbols[column]]))[:, :, 0]
        if kinds[0, lately:].any():
            starts = (np.flatnonzero(kind[:wanted])[-memory:] for kind in kinds)
            first = min([first, *(int(rows[0]) for rows in starts if len(rows))])
    return bars.since(first)


def on_all_rows(targets: Matrix, bars: Bars) -> Matrix:
    """From those of the `rows_needed`. Before the first row wanted they may be wrong, so there is no opinion."""
    if len(targets) == len(bars):
        return targets
    wanted, whole = _first_wanted.get(), np.full(bars.traded.shape, np.nan, order="F")
    whole[wanted:] = targets[wanted - len(bars) :]
    return whole


def _kinds_of_bar(bars: Bars) -> Mask:
    """`kind × time × symbol`: any, with a volume, and as a member."""
    has_bar = ~np.isnan(bars.traded.close)
    return np.array([has_bar, has_bar & (bars.traded.volume > 0), has_bar & bars.members])

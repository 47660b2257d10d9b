"""The daemon reads only the rows since its last decision. A strategy that forgets can then skip the distant past."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from data.bars import Bars

_first_wanted = ContextVar("the first row whose targets will be read", default=0)


@contextlib.contextmanager
def wanting_rows_from(row: int) -> Iterator[None]:
    token = _first_wanted.set(row)
    try:
        yield
    finally:
        _first_wanted.reset(token)


def first_row_wanted() -> int:
    """Targets before this row may be NaN, for no opinion. They must be, unless they are right."""
    return _first_wanted.get()


def first_row_needed(bars: Bars, memory: int, days: int) -> int:
    """The row from which each symbol has `memory` bars before the first row wanted, or all that it has.

    One that has had no bar for more than `days` dates by then, and has none later, needs nothing.
    """
    wanted, close = first_row_wanted(), bars.traded.close
    if wanted <= memory:
        return 0
    dates = np.flatnonzero(np.diff(bars.timeline.days[: wanted + 1].view(np.int64))) + 1
    lately, first = dates[-days - 1] if len(dates) > days else 0, wanted - memory
    lacking = np.flatnonzero(np.isnan(close[first:wanted]).any(axis=0))
    for column in lacking:
        rows = np.flatnonzero(~np.isnan(close[:, column]))
        if len(rows) and rows[-1] >= lately:
            first = min(first, int(rows[max(int(rows.searchsorted(wanted)) - memory, 0)]))
    return int(first)

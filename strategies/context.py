"""What the building blocks know of the strategy call that they are part of.

A strategy does arithmetic on plain arrays, so nothing can travel with the arrays themselves. Instead `rank` and
`top_k` find the bars here, and `rebalance` leaves its rows here.
"""

from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars

NO_ROWS = np.empty(0, np.int64)


class StrategyCall:
    """Open for the length of a `with` block."""

    def __init__(self, bars: Bars) -> None:
        self.bars = bars
        self.rebalance_rows: NDArray[np.int64] = NO_ROWS

    def __enter__(self) -> "StrategyCall":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[StrategyCall | None] = ContextVar("strategy call", default=None)


def current_bars() -> Bars | None:
    """Those that the strategy was called with, or None outside a call."""
    call = _current.get()
    return None if call is None else call.bars


def request_rebalances(bars: Bars, rows: NDArray[np.int64]) -> None:
    """Ask that every symbol be traded back to its target on these rows of `bars`."""
    call = _current.get()
    if call is None:
        return
    if bars is not call.bars:  # the strategy made its own, such as a stretch of the rows
        rows = np.flatnonzero(call.bars.times.isin(bars.times[rows]))
    call.rebalance_rows = np.union1d(call.rebalance_rows, rows)

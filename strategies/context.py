"""What the building blocks know of the strategy call that they are part of.

A strategy does arithmetic on plain arrays, so nothing can travel with the arrays themselves. Instead `rank` and
`top_k` find the bars here, and `rebalance` leaves its rows here.
"""

import contextlib
import sys
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars

NO_ROWS = np.empty(0, np.int64)


class StrategyCall:
    """Open for the length of a `with` block. What a file prints meanwhile is kept out of a command's result."""

    def __init__(self, bars: Bars, is_file: bool = False) -> None:
        self.bars = bars
        self.rebalance_rows: NDArray[np.int64] = NO_ROWS
        self._printing = contextlib.redirect_stdout(sys.stderr) if is_file else contextlib.nullcontext()

    def __enter__(self) -> "StrategyCall":
        self._token = _current.set(self)
        self._printing.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._printing.__exit__(*error)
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

"""This module lets the building blocks reach the strategy call that they are running in.

A strategy does arithmetic on plain arrays, which carry neither labels nor extra results. So `rank` and `top_k` look up
the strategy's bars here, and `rebalance` records here the rows on which the account is to trade.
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
    """A context manager that marks one call of a strategy as the current one, and collects its rebalance rows.

    With `is_file`, whatever the strategy prints goes to standard error, so that it cannot spoil a command's output.
    """

    def __init__(self, bars: Bars, is_file: bool = False) -> None:
        self.bars = bars
        self.rebalance_rows: NDArray[np.int64] = NO_ROWS
        self._redirect = contextlib.redirect_stdout(sys.stderr) if is_file else contextlib.nullcontext()

    def __enter__(self) -> "StrategyCall":
        """Make this the current strategy call, and send what a strategy file prints to standard error."""
        self._token = _current_call.set(self)
        self._redirect.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        """Restore standard output, and the strategy call that was current before this one."""
        self._redirect.__exit__(*error)
        _current_call.reset(self._token)


_current_call: ContextVar[StrategyCall | None] = ContextVar("strategy call", default=None)


def current_bars() -> Bars | None:
    """Return the bars that the running strategy was called with, or None if no strategy is running."""
    call = _current_call.get()
    return None if call is None else call.bars


def request_rebalances(bars: Bars, rows: NDArray[np.int64]) -> None:
    """Record that the running strategy wants every symbol traded back to its target on these rows of `bars`.

    The rows end up in the strategy's `Plan`. This does nothing if no strategy is running.
    """
    call = _current_call.get()
    if call is None:
        return
    if bars is not call.bars:  # the strategy derived other bars, such as a slice, so the rows are matched by time
        rows = np.flatnonzero(call.bars.times.isin(bars.times[rows]))
    call.rebalance_rows = np.union1d(call.rebalance_rows, rows)

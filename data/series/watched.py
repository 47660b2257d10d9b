"""This module puts watched symbols, which a strategy may read but cannot trade, on the rows of the traded bars."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from data.history import CLOSE, DIVIDEND, PRICES, Floats, Histories, History, Positions, merge_runs
from data.timeline import NO_BAR, Timeline
from sinnbot_runtime.errors import InputError, unknown_name_error

T = TypeVar("T")


class Watched(dict[str, T]):
    """The type of `bars.watched`: each watched symbol's `Bars` on the rows of the traded bars.

    `as_bars` makes `Bars` on a history's own rows. It is passed in because `data.bars` imports this module.
    """

    def __init__(self, histories: Histories, timeline: Timeline, as_bars: Callable[[Histories], T]) -> None:
        super().__init__()
        self._histories = histories
        self._timeline = timeline
        self._as_bars = as_bars

    def __missing__(self, symbol: str) -> NoReturn:
        raise InputError(f"{unknown_name_error('watched symbol', symbol, self)} Give one with --watch SOURCE.")

    def computed(self, symbol: str, signal: Callable[[T], Any]) -> Floats:
        """Call `signal` on all of a watched symbol's own bars, including those before the first traded row.

        The result has one column, in which each traded row has the last value of the signal that was known by then.
        """
        if symbol not in self:
            self.__missing__(symbol)
        history = self._histories[symbol]
        rows = len(self._timeline.times)
        known = first_rows(history, self._timeline).searchsorted(np.arange(rows), "right")  # bars seen by each row
        if not known[-1]:
            return np.full((rows, 1), np.nan)
        values = np.asarray(signal(self._as_bars({symbol: history[: known[-1]]})), dtype=np.float64)
        if values.shape not in ((known[-1],), (known[-1], 1)):
            raise InputError(f"A signal of {symbol} needs one value for each of its bars, not {values.shape}.")
        return np.append(np.nan, values)[known, None]


def first_rows(history: History, timeline: Timeline) -> Positions:
    """Return for each bar of a watched symbol the row on which it is first seen: the row of its time, or the next.

    Among intraday rows, a daily bar is seen only once its day is over.
    """
    if timeline.intraday and not history.intraday:
        return timeline.days.searchsorted(history.times, "right")
    return timeline.times.searchsorted(history.times)


def on_rows(history: History, timeline: Timeline) -> Floats:
    """Return a watched symbol's bars as a FIELDS × row array. Bars that share a row are merged, so no move is lost."""
    rows = first_rows(history, timeline)
    # Of the bars before the timeline, only the last can be a bar of its first row.
    earliest = max(int(rows.searchsorted(0, "right")) - 1, 0)
    kept = slice(earliest, int(rows.searchsorted(len(timeline.times))))
    rows, starts = np.unique(rows[kept], return_index=True)
    placed = np.repeat(NO_BAR, len(timeline.times), axis=1)
    placed[:, rows] = merged(history.values[:, kept], starts)
    return placed


def merged(values: Floats, starts: Positions) -> Floats:
    """Merge each run of bars, from one of `starts` up to the next, into one bar with the same total return.

    Both arrays are FIELDS × time. Unlike `merge_runs` alone, this reinvests the dividends within a run.
    """
    if len(starts) == values.shape[1]:
        return values
    lengths = np.diff(starts, append=values.shape[1])
    reinvested = 1 + values[DIVIDEND] / values[CLOSE]
    grown = reinvested.cumprod()
    scaled = values.copy()
    scaled[PRICES] *= grown / np.repeat(grown[starts + lengths - 1], lengths)
    bars = merge_runs(scaled, starts)
    paid = bars[CLOSE] * (np.multiply.reduceat(reinvested, starts) - 1)
    bars[DIVIDEND] = np.where(lengths > 1, paid, bars[DIVIDEND])  # a bar that stands alone keeps its exact dividend
    return bars

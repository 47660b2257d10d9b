"""Watched symbols: bars that a strategy may read on its own rows, but cannot trade."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, PRICES, Floats, History, merge_runs
from data.timeline import NO_BAR, Timeline
from sinnbot_runtime.errors import InputError, unknown_name_error

T = TypeVar("T")


class Watched(dict[str, T]):
    """Each symbol's bars on the rows of a timeline. `as_bars` makes them on a history's own rows."""

    def __init__(
        self, histories: Mapping[str, History], timeline: Timeline, as_bars: Callable[[dict[str, History]], T]
    ) -> None:
        super().__init__()
        self._histories, self._timeline, self._as_bars = histories, timeline, as_bars

    def __missing__(self, symbol: str) -> T:
        raise self._unknown(symbol)

    def computed(self, symbol: str, signal: Callable[[T], Any]) -> Floats:
        """A signal of all the symbol's own bars, earlier ones too. Each row gets the last value known by then."""
        if symbol not in self:
            raise self._unknown(symbol)
        history, rows = self._histories[symbol], len(self._timeline.times)
        known = first_rows(history, self._timeline).searchsorted(np.arange(rows), "right")  # bars, by each row
        if not known[-1]:
            return np.full((rows, 1), np.nan)
        values = np.asarray(signal(self._as_bars({symbol: history[: known[-1]]})), dtype=np.float64)
        if values.shape not in ((known[-1],), (known[-1], 1)):
            raise InputError(f"A signal of {symbol} needs one value for each of its bars, not {values.shape}.")
        return np.append(np.nan, values)[known, None]

    def _unknown(self, symbol: str) -> InputError:
        return InputError(f"{unknown_name_error('watched symbol', symbol, self)} Give one with --watch SOURCE.")


def first_rows(history: History, timeline: Timeline) -> NDArray[np.intp]:
    """The row on which each bar is first seen: its own, or else the next. A day's bar is seen once the day is over."""
    if timeline.intraday and not history.intraday:
        return timeline.days.searchsorted(history.times, "right")
    return timeline.times.searchsorted(history.times)


def on_rows(history: History, timeline: Timeline) -> Floats:
    """Its FIELDS on every row. Bars that share a row are merged, so that no move is lost."""
    rows = first_rows(history, timeline)
    # Of the bars before the timeline, only the last can be a bar of its first row.
    earliest = max(int(rows.searchsorted(0, "right")) - 1, 0)
    kept = slice(earliest, int(rows.searchsorted(len(timeline.times))))
    rows, values = rows[kept], history.values[:, kept]
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    placed = np.repeat(NO_BAR, len(timeline.times), axis=1)
    placed[:, rows[starts]] = merged(values, starts)
    return placed


def merged(values: Floats, starts: NDArray[np.intp]) -> Floats:
    """One bar for each run of bars, from each of `starts` to the next, with the same total return. FIELDS × time."""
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


def __getattr__(name: str) -> Any:
    """Forward the names that have moved to `data.loading.additions`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module("data.loading.additions"), name)

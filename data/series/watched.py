"""Watched symbols: bars that a strategy may read on its own rows, but cannot trade."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, HIGH, LOW, OPEN, SPLIT, VOLUME, Floats, History, Provenance
from data.quality.alignment import line_up
from data.series.observations import Timeline
from sinnbot_runtime.errors import InputError, unknown

_WEEK = np.timedelta64(7, "D")
T = TypeVar("T")


class Watched(dict[str, T]):
    def __missing__(self, symbol: str) -> T:
        raise InputError(f"{unknown('watched symbol', symbol, self)} Give one with --watch SOURCE.")


def lined_up(watched: Mapping[str, History], timeline: Timeline, dated_at: str | None) -> dict[str, History]:
    """Dated so that none is seen too early beside the traded bars, under the rules that hold among those."""
    traded = replace(History.of(timeline.times, 1.0), provenance=Provenance(in_utc=timeline.in_utc, lined_up=True))
    days = replace(History.of(np.unique(timeline.days), 1.0), provenance=Provenance(lined_up=True))
    dated = {}
    for symbol, history in watched.items():
        if history.intraday and not timeline.intraday:
            raise InputError(f"{symbol} has intraday bars, and the traded ones are not. Watch its daily bars.")
        rows = days if timeline.intraday and not history.intraday else traded
        dated[symbol] = line_up({"the traded symbols": rows, symbol: history}, dated_at)[symbol]
        if not len(history) or history.times[0] > timeline.times[-1] or history.times[-1] < timeline.days[0] - _WEEK:
            raise InputError(f"The watched symbol {symbol} has no bars on the dates of the traded ones.")
    return dated


def first_rows(history: History, timeline: Timeline) -> NDArray[np.intp]:
    """The row on which each bar is first seen: its own, or else the next. A day's bar is seen once the day is over."""
    if timeline.intraday and not history.intraday:
        return timeline.days.searchsorted(history.times, "right")
    return timeline.times.searchsorted(history.times)


def on_rows(history: History, timeline: Timeline) -> tuple[NDArray[np.intp], Floats]:
    """The rows on which it has a bar, and those bars. Any that share a row are merged, so that no move is lost."""
    rows = first_rows(history, timeline)
    # Of the bars before the timeline, only the last can be a bar of its first row.
    earliest = max(int(rows.searchsorted(0, "right")) - 1, 0)
    kept = slice(earliest, int(rows.searchsorted(len(timeline.times))))
    rows, values = rows[kept], history.values[:, kept]
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    return rows[starts], merged(values, starts)


def merged(values: Floats, starts: NDArray[np.intp]) -> Floats:
    """One bar for each run of bars, from each of `starts` to the next, with the same total return. FIELDS × time."""
    if len(starts) == values.shape[1]:
        return values
    last = np.append(starts[1:], values.shape[1]) - 1
    run = np.repeat(np.arange(len(starts)), last - starts + 1)
    growth = values[SPLIT] * (1 + values[DIVIDEND] / values[CLOSE])
    grown, shares = np.cumprod(growth), np.cumprod(values[SPLIT])
    prices = values[: CLOSE + 1] * (grown / grown[last][run])  # in the terms of the run's last bar
    bars = np.empty((len(values), len(starts)))
    bars[OPEN], bars[CLOSE] = prices[OPEN, starts], values[CLOSE, last]
    bars[HIGH], bars[LOW] = np.maximum.reduceat(prices[HIGH], starts), np.minimum.reduceat(prices[LOW], starts)
    bars[VOLUME] = np.add.reduceat(values[VOLUME] * (shares[last][run] / shares), starts)
    bars[SPLIT] = np.multiply.reduceat(values[SPLIT], starts)
    bars[DIVIDEND] = bars[CLOSE] * (np.multiply.reduceat(1 + values[DIVIDEND] / values[CLOSE], starts) - 1)
    bars[:, starts == last] = values[:, starts[starts == last]]  # to the last bit
    return bars

"""Watched symbols: bars that a strategy may read on its own rows, but cannot trade."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, HIGH, LOW, OPEN, SPLIT, VOLUME, Floats, History, Provenance
from data.loading.histories import load_histories, raise_for
from data.options import Options
from data.quality.alignment import line_up
from data.readers.files.frames import read_frames
from data.readers.files.names import Source
from data.timeline import NO_BAR, Timeline
from sinnbot_runtime.errors import InputError, unknown_name_error

_WEEK = np.timedelta64(7, "D")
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


def read_watched(
    watch: Source | Iterable[Source] | Mapping[str, pd.DataFrame | pd.Series],
    symbols: Sequence[str],
    keywords: dict[str, Any],
) -> tuple[list[str], dict[str, History]]:
    """Those that name one of the `symbols` at hand, and the histories of the others."""
    if isinstance(watch, Mapping):
        return [], read_frames(watch, Options.among(keywords))
    if isinstance(watch, pd.DataFrame | pd.Series):
        raise InputError('A watched frame needs its symbol: write watch={"SPY": frame}.')
    sources = list(watch) if isinstance(watch, Iterable) and not isinstance(watch, str) else [watch]
    at_hand = [source for source in sources if isinstance(source, str) and source in symbols]
    others = [source for source in sources if not isinstance(source, str) or source not in at_hand]
    if not others:
        return at_hand, {}
    histories, failures = load_histories(*others, **keywords)
    raise_for(failures)
    return at_hand, histories


def in_zone_of(timeline: Timeline, histories: Mapping[str, History]) -> dict[str, History]:
    """Histories that were taken from some bars, marked as being in UTC if those are."""
    provenance = Provenance(in_utc=timeline.in_utc)
    return {symbol: replace(history, provenance=provenance) for symbol, history in histories.items()}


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

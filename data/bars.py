"""Bars: the prices of many symbols on one timeline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.feeds import Source
from data.history import CLOSE, FIELDS, HIGH, LOW, OPEN, VOLUME, Finding, History
from data.members import MembersSource
from data.options import Options
from data.series.observations import ALWAYS, Observations
from data.series.table import SeriesSources, SeriesTable, extra_columns
from data.series.watched import Watched, on_rows
from data.sessions import TradingHours
from data.timeline import Timed, on_one_timeline
from data.traded import Matrix as Matrix
from data.traded import Traded as Traded
from data.traded import frozen
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError, unknown_name_error

# These modules read files, so they stand above this one. They are imported by name when a method first needs them.
_LOADER = "data.loading.bars"
_ADDITIONS = "data.loading.additions"
_GROUP_CELLS = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Bars(Timed, Displayed):
    """`open`, `high`, `low`, `close` and `volume` are read-only `time × symbol` arrays, NaN where there is no bar.

    They are total-return and adjusted forward: a new split or dividend never changes an old row.
    """

    times: pd.DatetimeIndex  # rising, without a zone; a daily bar is its own date at midnight
    symbols: tuple[str, ...]
    traded: Traded
    notes: tuple[Finding, ...] = ()  # what a reader of any result should know about these prices
    membership: NDArray[np.bool_] | None = None  # `members`, if a list of them was given
    hours: TradingHours | None = None  # of intraday bars whose times are known to be UTC
    observations: Mapping[str, Observations] = field(default_factory=dict)  # what `series` is made from
    watched_histories: Mapping[str, History] = field(default_factory=dict)  # what `watched` is made from
    _universe: Bars | None = field(default=None)

    def __post_init__(self) -> None:
        if self.membership is not None:
            object.__setattr__(self, "membership", frozen(self.membership, np.bool_))

    @classmethod
    def from_frames(
        cls,
        frames: Mapping[str, pd.DataFrame | pd.Series],
        prices: str | None = None,
        *,
        members: MembersSource | None = None,
        series: SeriesSources | None = None,
        watch: WatchSources | None = None,
        **options: Any,
    ) -> Bars:
        """Bars from one frame per symbol, each indexed by time, read and checked as a file would be.

        `members`, `series` and `watch` are as in `load`. The other keywords are the fields of `data.options.Options`.
        """
        return cast(Bars, import_module(_LOADER).from_frames(frames, members, series, watch, prices=prices, **options))

    @classmethod
    def from_histories(cls, histories: Mapping[str, History], warnings: Iterable[str] = ()) -> Bars:
        """Bars in the order of the mapping, on the union of the histories' times. Nothing is checked again."""
        return cls.taking(dict(histories), warnings)

    @classmethod
    def taking(cls, histories: dict[str, History], warnings: Iterable[str] = ()) -> Bars:
        """Do what `from_histories` does, but empty the dict on the way, so that no price is in memory twice."""
        symbols = tuple(histories)
        hours = TradingHours.of(histories.values())
        extras = extra_columns(histories)
        notes = tuple(Finding("prices", warning) for warning in warnings)
        times, traded = on_one_timeline(histories)
        return cls(pd.DatetimeIndex(times), symbols, traded, notes, hours=hours, observations=extras)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The `notes` in words."""
        return tuple(note.message for note in self.notes)

    def history(self, symbol: str) -> History:
        """One symbol's bars as traded, without the rows on which it has none."""
        own = self._traded_of(symbol, self.symbols)
        history = History(self.timeline.times, np.array([field[:, 0] for field in own]))
        return history[~np.isnan(history.close)]

    @cached_property
    def open(self) -> Matrix:
        return self.traded.adjusted(OPEN)

    @cached_property
    def high(self) -> Matrix:
        return self.traded.adjusted(HIGH)

    @cached_property
    def low(self) -> Matrix:
        return self.traded.adjusted(LOW)

    @cached_property
    def close(self) -> Matrix:
        return self.traded.adjusted(CLOSE)

    @cached_property
    def volume(self) -> Matrix:
        return self.traded.adjusted(VOLUME)

    @property
    def members(self) -> NDArray[np.bool_]:
        """`time × symbol`: who may be traded on each row. Without a list of members, everyone."""
        return np.broadcast_to(True, self.traded.shape) if self.membership is None else self.membership

    def with_members(self, members: MembersSource) -> Bars:
        """With `members` from a file or frame of symbol, start and end. A symbol that it does not list is never one."""
        return cast(Bars, import_module(_ADDITIONS).with_members(self, members))

    @cached_property
    def series(self) -> SeriesTable:
        """`series[NAME]` is `time × symbol`, holding on each row the last value known by its close."""
        return SeriesTable(self.observations, self.timeline, self.symbols)

    def with_series(self, series: SeriesSources, **options: Any) -> Bars:
        """With more series: `{name: a file, a Series or a DataFrame}`. The keywords settle ambiguous files."""
        return cast(Bars, import_module(_ADDITIONS).with_series(self, series, Options(**options)))

    @cached_property
    def watched(self) -> Watched[Bars]:
        """`watched[SYMBOL]` is that symbol's bars on these rows. Its arrays have one column, so they fit any others."""
        watched = Watched(self.watched_histories, self.timeline, Bars.from_histories)
        for symbol, history in self.watched_histories.items():
            traded = Traded(*on_rows(history, self.timeline)[:, :, None])
            watched[symbol] = Bars(self.times, (symbol,), traded, hours=self.hours)
        return watched

    def with_watched(self, watch: WatchSources, **keywords: Any) -> Bars:
        """With more watched symbols: sources, `{symbol: frame}` or `Bars`. Any of them that was traded no longer is.

        The keywords are those of `load_histories`.
        """
        return cast(Bars, import_module(_ADDITIONS).with_watched(self, watch, keywords))

    def seeing(self, **outside: Any) -> Bars:
        """With other `observations`, `watched_histories` or `notes`, in the `universe` too."""
        universe = None if self._universe is None else self._universe.seeing(**outside)
        return replace(self, **outside, _universe=universe)

    @property
    def universe(self) -> Bars:
        """Every symbol a model may learn from: these, unless `trading` narrowed them."""
        return self if self._universe is None else self._universe

    @property
    def columns_in_universe(self) -> list[int]:
        return [self.universe._columns[symbol] for symbol in self.symbols]

    def trading(self, symbols: Iterable[str]) -> Bars:
        """Only these symbols, on the same rows, with the rest kept in `universe` for models to learn from."""
        return replace(self.only(symbols), _universe=self.universe)

    def only(self, symbols: Iterable[str]) -> Bars:
        """Only these symbols, in their present order and on the same rows, as if the rest had not been loaded."""
        wanted = set(symbols)
        if missing := wanted - set(self.symbols):
            raise unknown_name_error("symbol", min(missing), self.symbols)
        if len(wanted) == len(self.symbols):
            return replace(self, _universe=None)
        return self._with_columns(np.flatnonzero([symbol in wanted for symbol in self.symbols]))

    def in_groups(self) -> Iterator[tuple[slice, Bars]]:
        """A few symbols at a time, with their columns. What is derived from one group is small, and goes with it."""
        width = max(_GROUP_CELLS // max(len(self), 1), 1)
        if width >= len(self.symbols):
            yield slice(0, len(self.symbols)), self
            return
        for start in range(0, len(self.symbols), width):
            columns = slice(start, min(start + width, len(self.symbols)))
            yield columns, self._with_columns(columns)

    def head(self, rows: int) -> Bars:
        """The first rows: what was known then."""
        return self if rows >= len(self) else self.rows(slice(rows))

    def rows(self, which: slice | NDArray[np.intp]) -> Bars:
        """A stretch of the rows. Its total-return prices start afresh from the traded ones."""
        return self._on_rows(which, lambda traded: traded.rows(which))

    def since(self, row: int) -> Bars:
        """The rows from this one on, with the very total-return prices and volumes that they have here."""
        return self._on_rows(slice(row, None), lambda traded: traded.since(row))

    def continues(self, earlier: Bars) -> bool:
        """Whether these prices are those of `earlier`, or were made from them by `extended`. No price is read."""
        return self.traded.continues(earlier.traded)

    def extended(self, later: Bars) -> Bars:
        """With later rows of the same symbols added."""
        times = pd.DatetimeIndex(np.concatenate((self.times.to_numpy(), later.times.to_numpy())))
        traded = self.traded.extended(later.traded)
        listed = self.membership is not None or later.membership is not None
        membership = np.concatenate((self.members, later.members)) if listed else None
        observations = {**later.observations, **self.observations}
        watched = dict(later.watched_histories)
        for name in self.observations.keys() & later.observations.keys():
            observations[name] = self.observations[name].extended(later.observations[name])
        for symbol, history in self.watched_histories.items():
            more = watched.get(symbol, history)
            watched[symbol] = history.extended(more[more.times > history.times.max(initial=ALWAYS)])
        return replace(
            self,
            times=times,
            traded=traded,
            membership=membership,
            observations=observations,
            watched_histories=watched,
            _universe=None,
        )

    def until(self, end: Any) -> Bars:
        """The bars up to and including `end`. A date, month or year is included whole; None is all of them."""
        return self if end is None else self.head(self._rows_until(end))

    def frame(self, values: NDArray[Any]) -> pd.DataFrame:
        """A `time × symbol` array with its labels. One column, such as a watched symbol's, stands for all."""
        if np.shape(values) == (len(self), 1):
            values = np.repeat(values, len(self.symbols), axis=1)
        return pd.DataFrame(values, index=self.times, columns=list(self.symbols))

    def __getitem__(self, symbol: str) -> pd.DataFrame:
        """One traded or watched symbol's open, high, low, close and volume, as strategies see them, on every row."""
        if not isinstance(symbol, str):
            raise InputError('Bars are indexed by symbol, as in bars["SPY"]. For rows, use bars.rows or bars.until.')
        if symbol in self.watched_histories:
            return self.watched[symbol][symbol]
        own = self._traded_of(symbol, chain(self.symbols, self.watched_histories))
        return pd.DataFrame({FIELDS[field]: own.adjusted(field)[:, 0] for field in range(VOLUME + 1)}, self.times)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self.symbols or symbol in self.watched_histories

    __iter__ = None  # or Python would count through `__getitem__`

    def __len__(self) -> int:
        return self.traded.shape[0]

    def __repr__(self) -> str:
        return f"<Bars: {len(self.symbols)} symbols, {len(self)} rows, {self.label(0)} to {self.label(-1)}>"

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {symbol: j for j, symbol in enumerate(self.symbols)}

    def _traded_of(self, symbol: str, suggestions: Iterable[str]) -> Traded:
        if symbol not in self._columns:
            raise unknown_name_error("symbol", symbol, suggestions)
        column = self._columns[symbol]
        return self.traded.columns(slice(column, column + 1))

    def _on_rows(self, which: slice | NDArray[np.intp], cut: Callable[[Traded], Traded]) -> Bars:
        universe = None if self._universe is None else self._universe._on_rows(which, cut)
        membership = None if self.membership is None else self.membership[which]
        return replace(
            self, times=self.times[which], traded=cut(self.traded), membership=membership, _universe=universe
        )

    def _with_columns(self, columns: slice | NDArray[np.intp]) -> Bars:
        symbols = tuple(np.array(self.symbols, object)[columns])
        membership = None if self.membership is None else self.membership[:, columns]
        traded = self.traded.columns(columns)
        return replace(self, symbols=symbols, traded=traded, membership=membership, _universe=None)


WatchSources = Source | Iterable[Source] | Mapping[str, pd.DataFrame | pd.Series] | Bars

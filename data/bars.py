"""This module defines `Bars`, the prices of many symbols on one timeline, as strategies and the engine get them."""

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
from data.history import CLOSE, FIELDS, HIGH, LOW, OPEN, VOLUME, Finding, Histories, History, Mask, Selection
from data.members import MembersSource
from data.options import Options
from data.series.observations import ALWAYS, Observations
from data.series.table import SeriesSources, SeriesTable, extra_columns
from data.series.watched import Watched, on_rows
from data.sessions import TradingHours
from data.timeline import PandasTable, Timed, on_one_timeline
from data.traded import Matrix as Matrix
from data.traded import Traded as Traded
from data.traded import frozen
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError, unknown_name_error

# These modules read files, so they stand above this one. They are imported by name when a method first needs them.
_LOADER = "data.loading.bars"
_ADDITIONS = "data.loading.additions"
_GROUP_CELLS = 2**20  # rows × symbols in each group of `in_groups`


@dataclass(frozen=True, eq=False, repr=False)
class Bars(Timed, Displayed):
    """The prices of many symbols on one timeline, with the series and watched symbols that go with them.

    `open`, `high`, `low`, `close` and `volume` are read-only `time × symbol` arrays, with NaN where a symbol has no
    bar. They are total-return prices that are adjusted forward, so a new split or dividend never changes an old row.
    `traded` has the prices at which orders fill.
    """

    times: pd.DatetimeIndex  # rising, without a zone; a daily bar is its own date at midnight
    symbols: tuple[str, ...]
    traded: Traded
    notes: tuple[Finding, ...] = ()  # what a reader of any result should know about these prices
    membership: Mask | None = None  # the mask behind `members`, or None if no list of members was given
    hours: TradingHours | None = None  # None unless the bars are intraday and their times are known to be UTC
    observations: Mapping[str, Observations] = field(default_factory=dict)  # what `series` is made from
    watched_histories: Histories = field(default_factory=dict)  # what `watched` is made from
    spelling: Mapping[str, Any] = field(default_factory=dict)  # `date_order` and `decimal`, for tables added later
    _universe: Bars | None = None  # the bars of all symbols, if `trading` has narrowed these

    def __post_init__(self) -> None:
        if self.membership is not None:
            object.__setattr__(self, "membership", frozen(self.membership, np.bool_))

    @classmethod
    def from_frames(
        cls,
        frames: Mapping[str, PandasTable],
        prices: str | None = None,
        *,
        members: MembersSource | None = None,
        series: SeriesSources | None = None,
        watch: WatchSources | None = None,
        **options: Any,
    ) -> Bars:
        """Make bars from one frame for each symbol, indexed by time. Each is read and checked as a file would be.

        `members`, `series` and `watch` are as in `load`. The other keywords are the fields of `data.options.Options`.
        """
        return cast(Bars, import_module(_LOADER).from_frames(frames, members, series, watch, prices=prices, **options))

    @classmethod
    def from_histories(cls, histories: Histories) -> Bars:
        """Make bars on the union of the histories' times, in the order of the mapping. Nothing is checked again."""
        return cls.taking(dict(histories))

    @classmethod
    def taking(cls, histories: dict[str, History], warnings: Iterable[str] = ()) -> Bars:
        """Make bars as `from_histories` does, but empty the dict on the way, so that no price is in memory twice.

        Each of the `warnings` becomes one of the `notes`.
        """
        symbols = tuple(histories)
        hours = TradingHours.of(histories.values())
        extras = extra_columns(histories)
        notes = tuple(Finding("prices", warning) for warning in warnings)
        times, traded = on_one_timeline(histories)
        return cls(pd.DatetimeIndex(times), symbols, traded, notes, hours=hours, observations=extras)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The message of each of the `notes`."""
        return tuple(note.message for note in self.notes)

    def history(self, symbol: str) -> History:
        """Return one symbol's bars as traded, without the rows on which the symbol has no bar."""
        traded = self._traded_of(symbol, self.symbols)
        history = History(self.timeline.times, np.array([field[:, 0] for field in traded]))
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
    def members(self) -> Mask:
        """A `time × symbol` mask of the symbols that may be traded on each row. With no list of members, all may."""
        return np.broadcast_to(True, self.traded.shape) if self.membership is None else self.membership

    def with_members(self, members: MembersSource) -> Bars:
        """Return these bars with `members` set from a file or a frame that has a symbol, a start and an end on each
        row.

        A symbol that the list does not name is never a member.
        """
        return cast(Bars, import_module(_ADDITIONS).with_members(self, members))

    @cached_property
    def series(self) -> SeriesTable:
        """The series by name. Each is a `time × symbol` array of the last value known by each row's close."""
        return SeriesTable(self.observations, self.timeline, self.symbols)

    def with_series(self, series: SeriesSources, **options: Any) -> Bars:
        """Return these bars with more series, given as `{name: a file, a Series or a DataFrame}`.

        The keywords settle ambiguous files, and are the fields of `data.options.Options`.
        """
        return cast(Bars, import_module(_ADDITIONS).with_series(self, series, Options(**{**self.spelling, **options})))

    @cached_property
    def watched(self) -> Watched[Bars]:
        """Each watched symbol's `Bars` on these rows. Their arrays have one column, so they broadcast over symbols."""
        watched = Watched(self.watched_histories, self.timeline, Bars.from_histories)
        for symbol, history in self.watched_histories.items():
            traded = Traded(*on_rows(history, self.timeline)[:, :, None])
            watched[symbol] = Bars(self.times, (symbol,), traded, hours=self.hours)
        return watched

    def with_watched(self, watch: WatchSources, **keywords: Any) -> Bars:
        """Return these bars with more watched symbols, given as sources, as `{symbol: frame}` or as `Bars`.

        A symbol that was traded and is now watched is no longer traded. The keywords are those of `load_histories`.
        """
        return cast(Bars, import_module(_ADDITIONS).with_watched(self, watch, {**self.spelling, **keywords}))

    def seeing(self, **changes: Any) -> Bars:
        """Return a copy with other `observations`, `watched_histories` or `notes`, which the `universe` gets too."""
        universe = None if self._universe is None else self._universe.seeing(**changes)
        return replace(self, **changes, _universe=universe)

    @property
    def universe(self) -> Bars:
        """The bars of every symbol that a model may learn from. They are these bars, unless `trading` narrowed them."""
        return self if self._universe is None else self._universe

    @property
    def columns_in_universe(self) -> list[int]:
        """For each of these symbols, its column in the arrays of `universe`."""
        return [self.universe._columns[symbol] for symbol in self.symbols]

    def trading(self, symbols: Iterable[str]) -> Bars:
        """Return only the given symbols, on the same rows, with all symbols kept in `universe` for models to learn
        from.
        """
        return replace(self.only(symbols), _universe=self.universe)

    def only(self, symbols: Iterable[str]) -> Bars:
        """Return only the given symbols, in the same order and on the same rows, as if no others had been loaded."""
        wanted = set(symbols)
        if missing := wanted - set(self.symbols):
            raise unknown_name_error("symbol", min(missing), self.symbols)
        if len(wanted) == len(self.symbols):
            return replace(self, _universe=None)
        return self._with_columns(np.flatnonzero([symbol in wanted for symbol in self.symbols]))

    def in_groups(self) -> Iterator[tuple[slice, Bars]]:
        """Yield the bars of a few symbols at a time, each group with the slice of its columns.

        Arrays that are derived from one group are small and are freed with it, so a large market needs little memory.
        """
        width = max(_GROUP_CELLS // max(len(self), 1), 1)
        if width >= len(self.symbols):
            yield slice(0, len(self.symbols)), self
            return
        for start in range(0, len(self.symbols), width):
            columns = slice(start, min(start + width, len(self.symbols)))
            yield columns, self._with_columns(columns)

    def head(self, rows: int) -> Bars:
        """Return the first `rows` rows, which are what was known at the time of the last of them."""
        return self if rows >= len(self) else self.rows(slice(rows))

    def rows(self, which: Selection) -> Bars:
        """Return some rows, in rising order. Their total-return prices start afresh from the traded prices."""
        return self._on_rows(which, lambda traded: traded.rows(which))

    def since(self, row: int) -> Bars:
        """Return the rows from `row` on. Unlike `rows`, this keeps the total-return prices and volumes as they are."""
        return self._on_rows(slice(row, None), lambda traded: traded.since(row))

    def continues(self, earlier: Bars) -> bool:
        """Whether these prices are those of `earlier`, or were made from them by `extended`. No price is compared."""
        return self.traded.continues(earlier.traded)

    def extended(self, later: Bars) -> Bars:
        """Return these bars followed by the rows of `later`, which has the same symbols.

        Series and watched symbols gain only what is newer than their last entry. The result is its own `universe`.
        """
        times = pd.DatetimeIndex(np.concatenate((self.times, later.times)))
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
        """Return the bars up to and including `end`.

        A date, month or year is included whole, and None means no limit.
        """
        return self if end is None else self.head(self._rows_until(end))

    def frame(self, values: NDArray[Any]) -> pd.DataFrame:
        """Label a `time × symbol` array with these times and symbols. A single column is repeated for every symbol."""
        if np.shape(values) == (len(self), 1):
            values = np.repeat(values, len(self.symbols), axis=1)
        return pd.DataFrame(values, index=self.times, columns=list(self.symbols))

    def __getitem__(self, symbol: str) -> pd.DataFrame:
        """Return a traded or watched symbol's prices and volume on every row, as strategies see them."""
        if not isinstance(symbol, str):
            raise InputError('Bars are indexed by symbol, as in bars["SPY"]. For rows, use bars.rows or bars.until.')
        if symbol in self.watched_histories:
            return self.watched[symbol][symbol]
        traded = self._traded_of(symbol, chain(self.symbols, self.watched_histories))
        return pd.DataFrame({FIELDS[field]: traded.adjusted(field)[:, 0] for field in range(VOLUME + 1)}, self.times)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self.symbols or symbol in self.watched_histories

    __iter__ = None  # otherwise Python would iterate by calling `__getitem__` with 0, 1, 2

    def __len__(self) -> int:
        return self.traded.shape[0]

    def __repr__(self) -> str:
        return f"<Bars: {len(self.symbols)} symbols, {len(self)} rows, {self.label(0)} to {self.label(-1)}>"

    @cached_property
    def _columns(self) -> dict[str, int]:
        """The column of each symbol in the arrays."""
        return {symbol: j for j, symbol in enumerate(self.symbols)}

    def _traded_of(self, symbol: str, suggestions: Iterable[str]) -> Traded:
        """Return one symbol's traded prices. For an unknown symbol, the error offers the nearest of `suggestions`."""
        if symbol not in self._columns:
            raise unknown_name_error("symbol", symbol, suggestions)
        column = self._columns[symbol]
        return self.traded.columns(slice(column, column + 1))

    def _on_rows(self, which: Selection, cut: Callable[[Traded], Traded]) -> Bars:
        """Return the rows `which` of these bars and of their universe.

        `cut` takes those rows from the traded prices.
        """
        universe = None if self._universe is None else self._universe._on_rows(which, cut)
        membership = None if self.membership is None else self.membership[which]
        return replace(
            self, times=self.times[which], traded=cut(self.traded), membership=membership, _universe=universe
        )

    def _with_columns(self, columns: Selection) -> Bars:
        """Return the bars of the symbols in some columns, without the wider `universe`."""
        symbols = tuple(np.array(self.symbols, object)[columns])
        membership = None if self.membership is None else self.membership[:, columns]
        traded = self.traded.columns(columns)
        return replace(self, symbols=symbols, traded=traded, membership=membership, _universe=None)


WatchSources = Source | Iterable[Source] | Mapping[str, PandasTable] | Bars

"""This module stores series and watched symbols in the trade log, as they were first seen.

Each batch of values is kept with the first bar that could see it. So whatever arrives late, or is revised, every row
that was decided on still shows what it showed then.
"""

import collections
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from sqlalchemy import Table

from bot.paper.clock import stamp
from bot.paper.store import tables
from bot.paper.store.database import Database
from bot.paper.store.packing import pack_bars, pack_record, unpack_bars, unpack_record
from bot.paper.store.rows import JsonObject
from bot.paper.store.versions import Histories
from data.bars import Bars
from data.history import TIME, History
from data.quality.revisions import join
from data.series.observations import ALWAYS, NEVER, Observations, SymbolObservations
from data.series.watched import first_rows
from data.timeline import Timeline

SERIES, WATCHED = "series", "watched"
TIMING = ("delay", "ahead", "events", "in_prices")  # These settings decide what the log's rows saw.
OVERLAP = 20  # bars of a watched symbol that are compared with a fresh copy, to notice a rescaled past

SettingsByInput = dict[tuple[str, str], JsonObject | None]  # by kind and name. A watched symbol has no settings

_NOTHING = SymbolObservations.of(np.empty(0, TIME), np.empty(0))


@dataclass(frozen=True)
class SeriesAndWatched:
    """The series and the watched symbols' bars, as their sources give them now."""

    series: Mapping[str, Observations] = field(default_factory=dict)
    watched: Histories = field(default_factory=dict)
    is_complete: bool = True  # Every source could be read, so whatever is absent has left the config.


class SeriesArchive:
    """The series and watched symbols that the trade log holds, kept in memory and added to on each tick."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._series: dict[str, Observations] = {}
        self._watched: dict[str, History] = {}  # the watched symbols' bars, at their own times
        self._shown: dict[str, History] = {}  # the same bars, each no earlier than the first row that saw it
        self._inputs: SettingsByInput = {}  # the series and watched symbols that are still in the config
        self._read_up_to = collections.Counter[Table]()  # the last id that was read from each table
        self._read()

    def shown_with(self, bars: Bars, dropped_too: bool = False) -> Bars:
        """Return the bars with the stored series and watched symbols attached, for a strategy to read.

        Those that have left the config are attached only with `dropped_too`, which the audit of old decisions needs.
        """
        series = {name: each for name, each in self._series.items() if dropped_too or (SERIES, name) in self._inputs}
        watched = {name: each for name, each in self._shown.items() if dropped_too or (WATCHED, name) in self._inputs}
        if not (series or watched or bars.observations or bars.watched_histories):
            return bars
        return bars.seeing(observations=series, watched_histories=watched)

    def has_other_names(self, fresh: SeriesAndWatched) -> bool:
        """Return whether a series or a watched symbol has joined or left the config, or has new settings."""
        return bool(self._changed_inputs(fresh))

    def refusals(self, fresh: SeriesAndWatched) -> dict[str, str]:
        """Return a message, by name, for each series whose timing was changed in the config.

        Such a change would alter what past decisions saw, so the series gets no new values.
        """
        return {
            name: f"Its {setting} was {getattr(held, setting)} when it was first read, and cannot change. "
            "Undo that, or give the series a new name. Until then it gets no new values."
            for name, held in self._series.items()
            for setting in TIMING
            if name in fresh.series and getattr(held, setting) != getattr(fresh.series[name], setting)
        }

    def keep(
        self, fresh: SeriesAndWatched, timeline: Timeline, closed: int, new_symbols: Collection[str], at: str
    ) -> None:
        """Store the fresh values and watched bars that are new, and that the newest row can see.

        The first `closed` rows may have been decided on, so nothing is added to what they saw. No decision can have
        read a series or a symbol that is new, so its past is kept as it is dated.
        """
        seen = stamp(timeline.times[closed]) if 0 < closed < len(timeline.times) else None
        self._database.add(tables.inputs, self._changed_inputs(fresh), at=at)
        self._database.add(tables.observations, self._new_values(fresh, timeline, closed, new_symbols, seen), at=at)
        self._database.add(tables.watched, self._new_watched_bars(fresh, timeline, closed, seen), at=at)
        self._read()

    def _new_values(
        self, fresh: SeriesAndWatched, timeline: Timeline, closed: int, new_symbols: Collection[str], seen: str | None
    ) -> Iterator[JsonObject]:
        """Yield a row for the table of observations for each series and symbol whose values have changed.

        The first `closed` rows of the timeline may have been decided on, and `seen` is the time of the row after them.
        """
        refused = self.refusals(fresh)
        for name, series in fresh.series.items():
            if name in refused:
                continue
            held = self._series.get(name)
            for symbol, record in series.records.items():
                is_new = held is None or (symbol in new_symbols and symbol not in held.records)
                if is_new or closed < len(timeline.times):
                    before = held.records.get(symbol, _NOTHING) if held else _NOTHING
                    added, withdrawn = _changes_to_series(held or series, before, record, timeline, closed)
                    if len(added.times) or len(withdrawn.times):
                        yield {
                            "name": name,
                            "symbol": symbol,
                            "seen": None if is_new else seen,
                            "added": pack_record(added),
                            "withdrawn": pack_record(withdrawn),
                        }

    def _new_watched_bars(
        self, fresh: SeriesAndWatched, timeline: Timeline, closed: int, seen: str | None
    ) -> Iterator[JsonObject]:
        """Yield a row for the table of watched symbols for each such symbol that has new bars.

        The first `closed` rows of the timeline may have been decided on, and `seen` is the time of the row after them.
        """
        for symbol, history in fresh.watched.items():
            new = history[first_rows(history, timeline) < len(timeline.times)]
            since = None
            if symbol in self._watched:
                new = join(self._watched[symbol][-OVERLAP:], new).new if closed < len(timeline.times) else new[:0]
                since = seen
                if timeline.intraday and not history.intraday:  # a day's bar is seen on the day after its date
                    since = stamp(timeline.days[closed - 1])
            if len(new):
                yield {"symbol": symbol, "seen": since, "bars": pack_bars(new)}

    def _changed_inputs(self, fresh: SeriesAndWatched) -> list[JsonObject]:
        """Return a row for the table of inputs for each series or watched symbol that joined, left or changed."""
        wanted: SettingsByInput = {}
        for name, series in fresh.series.items():
            if held := self._series.get(name):  # The settings that change no row may follow the config.
                series = replace(held, unit=held.unit or series.unit, stale_after=series.stale_after)
            wanted[SERIES, name] = _settings(series)
        wanted |= {(WATCHED, symbol): None for symbol in fresh.watched}
        changed = {key: settings for key, settings in wanted.items() if (key, settings) not in self._inputs.items()}
        for key, settings in self._inputs.items():
            if fresh.is_complete and key not in wanted and not (settings and settings["in_prices"]):
                changed[key] = None
        return [
            {"kind": kind, "name": name, "settings": settings, "dropped": (kind, name) not in wanted}
            for (kind, name), settings in changed.items()
        ]

    def _read(self) -> None:
        """Bring the series and watched symbols in memory up to date with the rows that the log has gained."""
        for kind, name, settings, dropped in self._new_rows(tables.inputs, "kind", "name", "settings", "dropped"):
            self._inputs[kind, name] = settings
            if dropped:
                del self._inputs[kind, name]
            elif kind == SERIES:
                records = self._series[name].records if name in self._series else {}
                self._series[name] = Observations(records, **settings)
            elif name not in self._watched:
                self._watched[name] = self._shown[name] = History.of([], [])
        batches: dict[str, Any] = {}  # by series and then by symbol
        for name, symbol, seen, *packed in self._new_rows(
            tables.observations, "name", "symbol", "seen", "added", "withdrawn"
        ):
            batches.setdefault(name, {}).setdefault(symbol, []).append((_seen_time(seen), *map(unpack_record, packed)))
        for name, by_symbol in batches.items():
            held = self._series[name].records
            changed = {symbol: _with_batches(held.get(symbol, _NOTHING), each) for symbol, each in by_symbol.items()}
            self._series[name] = replace(self._series[name], records={**held, **changed})
        for symbol, seen, packed_bars in self._new_rows(tables.watched, "symbol", "seen", "bars"):
            new = unpack_bars(packed_bars)
            self._watched[symbol] = self._watched[symbol].extended(new)
            late = new.with_rows(np.maximum(new.times, _seen_time(seen)), new.values)
            self._shown[symbol] = self._shown[symbol].extended(late)

    def _new_rows(self, table: Table, *columns: str) -> list[Any]:
        """Return some columns of the rows that a table has gained since this method last read it."""
        rows = self._database.rows(
            lambda last: table.select().where(table.c.id > last).order_by("id"),
            "id",
            *columns,
            last=self._read_up_to[table],
        )
        if rows:
            self._read_up_to[table] = rows[-1][0]
        return [row[1:] for row in rows]


def _changes_to_series(
    series: Observations, held: SymbolObservations, fresh: SymbolObservations, timeline: Timeline, closed: int
) -> tuple[SymbolObservations, SymbolObservations]:
    """Compare a symbol's `fresh` values of a series with those `held`. Return what to add and what to withdraw.

    What the first `closed` rows have seen stands, and nothing is put in before it. A date that was only announced can
    still move or be called off.
    """
    # What lies far from the newest rows has long arrived, or is not yet announced.
    if closed and series.in_prices:  # Nothing is ever withdrawn from a series that comes with the prices.
        held = held.take(slice(max(int(held.times.searchsorted(timeline.times[closed - 1])) - OVERLAP, 0), None))
    fresh = fresh.take(slice(fresh.times.searchsorted(timeline.days[-1] + np.timedelta64(series.ahead + 2, "D"))))
    held = held.take(held.withdrawn == NEVER)
    has_arrived = series.rows(held, timeline) < closed
    if has_arrived.any():
        fresh = fresh.take(slice(fresh.times.searchsorted(held.times[has_arrived][-1], "right"), None))
    fresh = fresh.take(series.announced(fresh, timeline) < len(timeline.times))
    awaited = held.take(~has_arrived)
    if not len(awaited.times):
        return fresh, awaited
    return fresh.take(~_also_in(fresh, awaited)), awaited.take(~_also_in(awaited, fresh))


def _also_in(ours: SymbolObservations, theirs: SymbolObservations) -> Any:
    """Return a mask of the observations in `ours` for which `theirs` has one with the same time and value."""
    same_values = np.isclose(ours.values[:, None], theirs.values, rtol=0, atol=0, equal_nan=True)
    return ((ours.times[:, None] == theirs.times) & same_values).any(axis=1)


def _with_batches(
    held: SymbolObservations, batches: list[tuple[np.datetime64, SymbolObservations, SymbolObservations]]
) -> SymbolObservations:
    """Return a symbol's observations after some stored batches of changes.

    Each batch has the time of the first bar that could see it, the observations that it added, and those it withdrew.
    """
    added = [each._replace(seen=np.full(len(each.times), seen)) for seen, each, _ in batches]
    record = held.joined(*added)
    for seen, _, withdrawn in batches:
        if len(withdrawn.times):
            ended = np.isin(record.times, withdrawn.times) & (record.seen < seen) & (record.withdrawn == NEVER)
            record.withdrawn[ended] = seen
    return record


def _settings(series: Observations) -> JsonObject:
    """Return all the fields of a series except its values, as the table of inputs stores them."""
    return {each.name: getattr(series, each.name) for each in fields(series) if each.name != "records"}


def _seen_time(seen: str | None) -> Any:
    """Convert the stored time from which a batch could be seen to NumPy's type. None means that it always could."""
    return ALWAYS if seen is None else np.datetime64(seen, "us")

"""The archive holds the trade log's bars as first seen, the corrections to them, and who was a member when.

Each batch of changes to rows that are already stored makes a new edition, or version, of the bars. Any edition can be
read back, to explain what was decided on it. The newest is read once, and then grows in memory and on disk together.
"""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bot.paper.clock import stamp
from bot.paper.store import tables
from bot.paper.store.accounts import NEWEST
from bot.paper.store.journal import Journal
from bot.paper.store.packing import pack_bars
from bot.paper.store.rows import Origin
from bot.paper.store.series_archive import SeriesAndWatched, SeriesArchive
from bot.paper.store.tables import corrected_bars
from bot.paper.store.versions import Histories, Versions, latest, read_versions, rows_of
from data.bars import Bars
from data.history import TIME, History
from data.quality.revisions import Revision
from data.sessions import TradingHours

Mask = NDArray[np.bool_]

_NO_BARS = History.of([], [])


class Archive:
    """All the bars in a trade log, with their corrections and their members. What is read is then kept in memory."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._database = journal.database

    @cached_property
    def bars(self) -> Bars | None:
        """The bars as corrected, or None until there are some. Symbols are in the order in which they first came."""
        histories = {symbol: latest(versions.bars) for symbol, versions in read_versions(self._database)}
        return self._completed(self._aligned(histories)) if histories else None

    @property
    def edition(self) -> int:
        """The number of the current version of the bars. It starts at 0, and rises whenever past bars are changed."""
        return self._database.last_id(tables.editions)

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """Where each symbol's bars come from, and whether the symbol has been dropped from the config."""
        return dict(self._database.read_beside("symbol", Origin, tables.origins))

    @cached_property
    def series(self) -> SeriesArchive:
        """The stored series and watched symbols, which strategies see beside the bars that they trade."""
        return SeriesArchive(self._database)

    @property
    def dropped(self) -> list[str]:
        """The symbols that are no longer to be traded, whatever a list of members says."""
        return sorted(symbol for symbol, origin in self.origins.items() if origin.dropped)

    def forget(self) -> None:
        """Drop what is held in memory, so that it is read again. After a failed commit, only the file is right."""
        for cached in "bars", "origins", "series":
            vars(self).pop(cached, None)

    def as_of(self, edition: int) -> Bars:
        """Return the bars, members and series as they stood at the end of an edition (version), for the audit.

        The versions are read once, so the log must not change between calls.
        """
        histories = {symbol: versions.as_of(edition) for symbol, versions in self._all_versions.items()}
        return self.series.shown_with(self._with_members(self._aligned(histories), edition), dropped_too=True)

    def add_series(self, fresh: SeriesAndWatched, closed: int, new_symbols: Collection[str], at: str) -> None:
        """Store what is new in the series and watched symbols. The first `closed` rows were there before this tick."""
        assert self.bars
        self.series.keep(fresh, self.bars.timeline, closed, new_symbols, at)
        self.bars = self.series.shown_with(self.bars)

    def correct(self, corrected: Histories, detail: str, at: str) -> None:
        """Replace past bars with corrected ones, as a new edition of the bars. A close of NaN withdraws a bar."""
        bars = self.bars
        assert bars
        since = min(stamp(each.times[0]) for each in corrected.values())
        self._begin_edition(since, detail, at)
        self._database.add(corrected_bars, rows_of(corrected), edition=self.edition)
        # Only the rows from the first change on are made anew, and one before, in case all of them are withdrawn.
        first = max(row_of(bars, since) - 1, 0)
        recent = bars.rows(slice(first, None))
        histories = {symbol: recent.history(symbol) for symbol in bars.symbols}
        histories |= {symbol: latest(histories[symbol].extended(each)) for symbol, each in corrected.items()}
        patch = self._aligned(histories)
        self.bars = self._completed(bars.head(first).extended(patch) if first else patch)

    def add(self, new: Histories, at: str) -> None:
        """Store bars that follow the newest row. A symbol that was not seen before comes with its whole history."""
        before = self.bars
        known = dict.fromkeys(before.symbols if before else (), _NO_BARS)
        joining = [symbol for symbol in new if symbol not in known]
        # Years of warm-up load far quicker in one piece.
        self._database.add(tables.symbols, ({"symbol": name, "history": pack_bars(new[name][:-1])} for name in joining))
        self._add_rows({symbol: each if symbol in known else each[-1:] for symbol, each in new.items()}, at)
        if before and not joining:
            prices = {symbol: History(each.times, each.values) for symbol, each in new.items()}
            self.bars = self._completed(before.extended(Bars.taking(known | prices)))
            return
        if before:  # A newcomer was no member on the rows that are already there.
            absences = ({"symbol": symbol} for symbol in joining)
            self._database.add(tables.membership, absences, edition=self.edition, time="", member=False)
        self.forget()

    def set_members(self, members: Mask, is_listed: bool, is_decided: bool, at: str) -> None:
        """Store who joins or leaves on the newest rows, for which `members` is a `time × symbol` mask.

        `is_listed` says that the mask comes from a list of members. `is_decided` says that accounts may already have
        acted on its first row, in which case a change makes a new edition (version) of the bars.
        """
        bars = self.bars
        assert bars
        first = len(bars) - len(members)
        changed = members != np.vstack([bars.members[first], members[:-1]])
        changed[0] |= is_listed and bars.membership is None
        rows, columns = np.nonzero(changed)
        if not len(rows):
            return
        if is_decided:
            names = (f"{bars.symbols[j]} {'joins' if members[0, j] else 'leaves'}" for j in columns[:8])
            self._begin_edition(time_of(bars, first), ", ".join(names), at)
        changes = (
            {"time": time_of(bars, first + row), "symbol": bars.symbols[j], "member": bool(members[row, j])}
            for row, j in zip(rows.tolist(), columns, strict=True)
        )
        self._database.add(tables.membership, changes, edition=self.edition)
        self.bars = self._with_members(bars)

    def set_hours(self, hours: TradingHours) -> None:
        """Record the exchange and the length of the log's intraday bars. They cannot be changed afterwards."""
        self._journal.remember_hours(hours)
        self.forget()

    def set_origins(self, origins: Mapping[str, Origin], at: str) -> None:
        """Record the new sources of these symbols. Symbols that have no bars in the log are left out."""
        for symbol in self.bars.symbols if self.bars else ():
            if origin := origins.get(symbol):
                self._database.add(tables.origins, [origin], symbol=symbol, at=at)
                self.origins[symbol] = origin

    def add_revisions(self, revisions: Mapping[str, Sequence[Revision]], at: str) -> None:
        """Record the values that a source has changed, for alerts. Each is kept once, however often it is seen."""
        for symbol, changes in revisions.items():
            rows = (
                {"time": stamp(each.time), "field": each.field, "was": each.was, "now": each.now, "detail": str(each)}
                for each in changes
            )
            self._database.add(tables.revisions, rows, "IGNORE", symbol=symbol, at=at)  # SQLite stores NaN as NULL.

    def history(self, symbol: str) -> History:
        """Return one symbol's bars as corrected, without reading those of the other symbols."""
        return latest(dict(read_versions(self._database, symbol=symbol))[symbol].bars)

    def first_seen(self, symbol: str) -> History:
        """Return one symbol's bars as the source first gave them, before any correction."""
        return latest(dict(read_versions(self._database, symbol=symbol))[symbol].bars[::-1])

    @cached_property
    def _all_versions(self) -> dict[str, Versions]:
        """Every version of every bar, by symbol, from which `as_of` picks those of a past edition."""
        return dict(read_versions(self._database))

    def _aligned(self, histories: dict[str, History]) -> Bars:
        """Put the symbols' histories on one timeline, with the log's trading hours."""
        return replace(Bars.taking(histories), hours=self._journal.hours())

    def _completed(self, bars: Bars) -> Bars:
        """Return the bars with the stored members, series and watched symbols, as strategies are to see them now."""
        return self.series.shown_with(self._with_members(bars))

    def _with_members(self, bars: Bars, edition: int = NEWEST) -> Bars:
        """Return the bars with a mask of who was a member when, by the changes stored up to an edition of the bars."""
        changes = self._database.rows(tables.membership, "edition", "time", "symbol", "member")
        changes = [change for written_in, *change in changes if written_in <= edition]
        if not changes:
            return bars
        columns = {symbol: j for j, symbol in enumerate(bars.symbols)}
        members = np.ones(bars.traded.shape, bool, order="F")
        rows = bars.times.values.searchsorted(np.array([time or "1000-01-01" for time, *_ in changes], TIME))
        for row, (_, symbol, is_member) in zip(rows, changes, strict=True):
            members[row:, columns[symbol]] = is_member
        return replace(bars, membership=members)

    def _add_rows(self, new: Histories, at: str) -> None:
        """Write new bars to the table of bars. A bar that replaces a withdrawn one is stored as a correction."""
        key = operator.itemgetter("time", "symbol")
        rows = sorted(rows_of(new), key=key)
        if not rows:
            return
        stored = self._database.rows(
            lambda time: tables.bars.select().where(tables.bars.c.time >= time), "time", "symbol", time=rows[0]["time"]
        )
        withdrawn = set(stored)
        self._database.add(tables.bars, rows, "IGNORE", edition=self.edition, at=at)
        self._database.add(corrected_bars, (row for row in rows if key(row) in withdrawn), edition=self.edition)

    def _begin_edition(self, since: str, detail: str, at: str) -> None:
        """Start a new edition (version) of the bars, because rows from `since` on are changing as `detail` says."""
        self._database.add(tables.editions, [{"since": since, "detail": detail, "at": at}])


def row_of(bars: Bars, time: str) -> int:
    """Return the row of the bar at a time from the trade log, or of the next bar if there is none at that time."""
    return int(bars.times.values.searchsorted(np.datetime64(time)))


def time_of(bars: Bars, row: int) -> str:
    """Return the time of a row of the bars, as the trade log writes it."""
    return stamp(bars.times.values[row])


def row_until(bars: Bars, time: str) -> int:
    """Return the last row of the bars that is at or before a time from the trade log, or else the first row."""
    return max(int(bars.times.values.searchsorted(np.datetime64(time), "right")) - 1, 0)

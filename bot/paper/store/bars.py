"""The archive: the bars as first seen, the corrections to them, and who was a member when.

Each batch of changes to rows already held is an edition. Any edition can be read back, to explain what was decided
on it. The newest is read from the log once, and then grows in memory and on disk together.
"""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from bot.paper.clock import stamp
from bot.paper.store import tables
from bot.paper.store.journal import Journal
from bot.paper.store.packing import pack_bars
from bot.paper.store.queries import given
from bot.paper.store.rows import Origin
from bot.paper.store.series_archive import Outside, OutsideArchive
from bot.paper.store.tables import corrected_bars
from bot.paper.store.versions import Versions, latest, read_all, read_one, rows_of
from data.bars import Bars
from data.history import TIME, History
from data.quality.revisions import Revision
from data.sessions import TradingHours

Mask = NDArray[np.bool_]

_NO_BARS = History.of([], [])


class _MemberChange(NamedTuple):
    edition: int
    time: str  # from which it holds
    symbol: str
    member: bool


@dataclass
class _Newest:
    """What is kept in memory."""

    edition: int
    bars: Bars | None
    origins: dict[str, Origin]
    outside: OutsideArchive
    member_changes: list[_MemberChange] = field(default_factory=list)


class Archive:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._database = journal, journal.database
        self._in_memory: _Newest | None = None
        self._past: tuple[dict[str, Versions], OutsideArchive] | None = None  # for `as_of`

    @property
    def bars(self) -> Bars | None:
        """As corrected; None until there are some. Symbols are in the order in which they were first seen."""
        return self._newest.bars

    @property
    def edition(self) -> int:
        return self._newest.edition

    @property
    def origins(self) -> Mapping[str, Origin]:
        return self._newest.origins

    @property
    def outside(self) -> OutsideArchive:
        return self._newest.outside

    @property
    def dropped(self) -> list[str]:
        """The symbols that are no longer to be traded, whatever a list of members says."""
        return sorted(symbol for symbol, origin in self.origins.items() if origin.dropped)

    def forget(self) -> None:
        """After a commit that failed: only the file knows whether it took effect."""
        self._in_memory = None

    def as_of(self, edition: int) -> Bars:
        """The bars as they stood at the end of an edition, with what else they saw. For a log that stands still."""
        if self._past is None:
            self._past = dict(read_all(self._database)), OutsideArchive(self._database)
        versions, outside = self._past
        bars = self._bars_of({symbol: each.as_of(edition) for symbol, each in versions.items()}, edition)
        return outside.shown_with(bars, dropped_too=True)

    def keep_outside(self, fresh: Outside, closed: int, new_symbols: Collection[str], at: str) -> None:
        """What is new in the series and watched symbols. The first `closed` rows were there before this update."""
        newest = self._newest
        assert newest.bars
        newest.outside.keep(fresh, newest.bars.timeline, closed, new_symbols, at)
        newest.bars = newest.outside.shown_with(newest.bars)

    def first_corrected(self, since: str) -> dict[str, str]:
        """The time of each symbol's oldest corrected bar, from `since` on."""
        rows = self._database.rows(
            lambda: (
                select(corrected_bars.c.symbol, func.min(corrected_bars.c.time))
                .where(corrected_bars.c.time >= given("since"))
                .group_by("symbol")
            ),
            since=since,
        )
        return dict(rows)

    def correct(self, corrected: Mapping[str, History], detail: str, at: str) -> None:
        """Begin an edition with these bars in place of those held. A close of NaN withdraws one."""
        newest = self._newest
        assert newest.bars
        self._begin_edition(min(stamp(each.times[0]) for each in corrected.values()), detail, at)
        rows = (row for symbol, each in corrected.items() for row in rows_of(symbol, each))
        self._database.add(corrected_bars, rows, edition=newest.edition)
        newest.bars = newest.outside.shown_with(_with_members(_patched(newest.bars, corrected), newest.member_changes))

    def add(self, new: Mapping[str, History], at: str) -> None:
        """Bars after the newest row; and for a symbol not seen before, its history."""
        newest, before = self._newest, self.bars
        known = dict.fromkeys(before.symbols if before else (), _NO_BARS)
        joining = [symbol for symbol in new if symbol not in known]
        # Years of warm-up load far quicker in one piece.
        self._database.add(tables.symbols, ({"symbol": name, "history": pack_bars(new[name][:-1])} for name in joining))
        self._add_rows({symbol: each if symbol in known else each[-1:] for symbol, each in new.items()}, at)
        if before and not joining:
            prices = {symbol: History(each.times, each.values) for symbol, each in new.items()}
            extended = before.extended(Bars.taking(known | prices))
            newest.bars = newest.outside.shown_with(_with_members(extended, newest.member_changes))
            return
        self._in_memory = None
        if before:
            self._add_member_changes([_MemberChange(newest.edition, "", symbol, False) for symbol in joining])

    def set_members(self, members: Mask, is_listed: bool, is_decided: bool, at: str) -> None:
        """For the last rows. `is_listed`: by a list of members. `is_decided`: accounts may have acted on the first."""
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
        self._add_member_changes(
            [
                _MemberChange(self.edition, time_of(bars, first + row), bars.symbols[j], bool(members[row, j]))
                for row, j in zip(rows.tolist(), columns.tolist(), strict=True)
            ]
        )

    def set_hours(self, hours: TradingHours) -> None:
        """Once and for all."""
        newest = self._newest
        assert newest.bars
        self._journal.remember_hours(hours)
        newest.bars = replace(newest.bars, hours=hours)

    def set_origins(self, origins: Mapping[str, Origin], at: str) -> None:
        """Of those that are in the archive."""
        symbols, known = self.bars.symbols if self.bars else (), self._newest.origins
        changed = {name: origins[name] for name in symbols if name in origins and origins[name] != known.get(name)}
        self._database.add(
            tables.origins, ({"symbol": name, **each._asdict()} for name, each in changed.items()), at=at
        )
        known.update(changed)

    def add_revisions(self, revisions: Mapping[str, Sequence[Revision]], at: str) -> None:
        """Each is kept once, however often it is found."""
        rows = [
            {
                "symbol": symbol,
                "time": stamp(each.time),
                "field": each.field,
                "was": each.was,
                "now": each.now,
                "detail": str(each),
            }
            for symbol, found in revisions.items()
            for each in found
        ]
        self._database.add(tables.revisions, rows, "IGNORE", at=at)  # SQLite stores NaN as NULL

    def history(self, symbol: str) -> History:
        """One symbol's bars as corrected, without reading the others'."""
        return latest(read_one(self._database, symbol).bars)

    @property
    def _newest(self) -> _Newest:
        if self._in_memory is None:
            edition = self._database.last_id(tables.editions)
            origins = dict(self._database.read_beside("symbol", Origin, lambda: tables.origins.select().order_by("id")))
            outside = OutsideArchive(self._database)
            histories = {symbol: each.as_of(edition) for symbol, each in read_all(self._database)}
            bars = outside.shown_with(self._bars_of(histories, edition)) if histories else None
            self._in_memory = _Newest(edition, bars, origins, outside, self._read_member_changes())
        return self._in_memory

    def _bars_of(self, histories: dict[str, History], edition: int) -> Bars:
        changes = [each for each in self._read_member_changes() if each.edition <= edition]
        return _with_members(replace(Bars.taking(histories), hours=self._journal.hours()), changes)

    def _add_rows(self, new: Mapping[str, History], at: str) -> None:
        """One in place of a bar that was withdrawn is a correction of that."""
        rows = [row for symbol, each in new.items() for row in rows_of(symbol, each)]
        if not rows:
            return
        key = operator.itemgetter("time", "symbol")
        rows.sort(key=key)
        held = self._database.rows(
            lambda: tables.bars.select().where(tables.bars.c.time >= given("time")),
            "time",
            "symbol",
            time=rows[0]["time"],
        )
        withdrawn = set(held)
        self._database.add(tables.bars, rows, "IGNORE", edition=self.edition, at=at)
        self._database.add(corrected_bars, (row for row in rows if key(row) in withdrawn), edition=self.edition)

    def _begin_edition(self, since: str, detail: str, at: str) -> None:
        newest = self._newest
        self._database.add(tables.editions, [{"since": since, "detail": detail, "at": at}])
        newest.edition = self._database.inserted_id()

    def _add_member_changes(self, changes: Sequence[_MemberChange]) -> None:
        newest = self._newest
        assert newest.bars
        self._database.add(tables.membership, changes)
        newest.member_changes += changes
        newest.bars = _with_members(newest.bars, newest.member_changes)

    def _read_member_changes(self) -> list[_MemberChange]:
        return self._database.read(_MemberChange, lambda: tables.membership.select().order_by("id"))


def row_of(bars: Bars, time: str) -> int:
    return int(bars.times.values.searchsorted(np.datetime64(time)))


def time_of(bars: Bars, row: int) -> str:
    return stamp(bars.times.values[row])


def row_until(bars: Bars, time: str) -> int:
    """The last row at or before a time, or else the first."""
    return max(int(bars.times.values.searchsorted(np.datetime64(time), "right")) - 1, 0)


def _patched(bars: Bars, corrected: Mapping[str, History]) -> Bars:
    """Only the rows from the first change on are made anew, and one before, in case all those are withdrawn."""
    first = max(min(row_of(bars, stamp(each.times[0])) for each in corrected.values()) - 1, 0)
    recent = bars.rows(slice(first, None))
    histories = {symbol: recent.history(symbol) for symbol in bars.symbols}
    histories |= {symbol: latest(histories[symbol].extended(each)) for symbol, each in corrected.items()}
    patch = replace(Bars.taking(histories), hours=bars.hours)
    return bars.head(first).extended(patch) if first else patch


def _with_members(bars: Bars, changes: Sequence[_MemberChange]) -> Bars:
    if not changes:
        return bars
    columns = {symbol: j for j, symbol in enumerate(bars.symbols)}
    members = np.ones(bars.traded.close.shape, bool, order="F")
    rows = bars.times.values.searchsorted(np.array([each.time or "1000-01-01" for each in changes], TIME))
    for row, change in zip(rows, changes, strict=True):
        members[row:, columns[change.symbol]] = change.member
    return replace(bars, membership=members)

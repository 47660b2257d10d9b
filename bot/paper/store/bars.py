"""The archive: the bars as first seen, the corrections to them, and who was a member when.

Each batch of changes to rows already held is an edition. Any edition can be read back, to explain what was decided
on it. The newest is read from the log once, and then grows in memory and on disk together.
"""

import collections
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.paper.clock import stamp
from bot.paper.store.journal import Journal
from bot.paper.store.outside import Outside, OutsideArchive
from bot.paper.store.packing import pack_bars, unpack_bars
from bot.paper.store.rows import Origin
from data.bars import Bars
from data.history import FIELDS, TIME, History
from data.quality.revisions import Revision
from data.sessions import TradingHours

Mask = NDArray[np.bool_]

_NO_BARS = History.of([], [])
_VERSIONS = f"""
    SELECT symbol, edition, time, {", ".join(FIELDS)} FROM (
        SELECT symbol, edition, time, {", ".join(FIELDS)}, id FROM corrected_bars UNION ALL
        SELECT symbol, edition, time, {", ".join(FIELDS)}, NULL FROM bars)
    ORDER BY edition, id NULLS LAST"""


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
        self._versions: dict[str, tuple[NDArray[np.int64], History]] | None = None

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
        self._in_memory = self._versions = None

    def as_of(self, edition: int) -> Bars:
        """The bars as they stood at the end of an edition, with the series and watched symbols that they saw."""
        return self.outside.shown_with(self._prices_as_of(edition), dropped_too=True)

    def keep_outside(self, fresh: Outside, closed: int, new_symbols: Collection[str], at: str) -> None:
        """What is new in the series and watched symbols. The first `closed` rows were there before this update."""
        newest = self._newest
        assert newest.bars
        newest.outside.keep(fresh, newest.bars.timeline, closed, new_symbols, at)
        newest.bars = newest.outside.shown_with(newest.bars)

    def _prices_as_of(self, edition: int) -> Bars:
        if self._versions is None:
            self._versions = self._read_versions()
        histories = {symbol: _latest(each[editions <= edition]) for symbol, (editions, each) in self._versions.items()}
        changes = [each for each in self._read_member_changes() if each.edition <= edition]
        return _with_members(replace(Bars.from_histories(histories), hours=self._journal.hours()), changes)

    def changes(self, after: int, until: int) -> tuple[str, str]:
        """Between two editions: the time of the first bar that differs, and the differences in words."""
        query = "SELECT since, detail FROM editions WHERE id > :after AND id <= :until ORDER BY id"
        rows = self._database.rows(query, after=after, until=until)
        return min(since for since, _ in rows), "; ".join(detail for _, detail in rows)

    def first_corrected(self, since: str) -> dict[str, str]:
        """The time of each symbol's oldest corrected bar, from `since` on."""
        query = "SELECT symbol, min(time) FROM corrected_bars WHERE time >= :since GROUP BY symbol"
        return dict(self._database.rows(query, since=since))

    def correct(self, corrected: Mapping[str, History], detail: str, at: str) -> None:
        """Begin an edition with these bars in place of those held. A close of NaN withdraws one."""
        newest = self._newest
        assert newest.bars
        self._begin_edition(min(stamp(each.times[0]) for each in corrected.values()), detail, at)
        rows = [row for symbol, each in corrected.items() for row in _rows(symbol, each, newest.edition)]
        self._database.add("corrected_bars", rows)
        histories = {symbol: newest.bars.history(symbol) for symbol in newest.bars.symbols}
        histories |= {symbol: _latest(histories[symbol].extended(each)) for symbol, each in corrected.items()}
        bars = replace(Bars.from_histories(histories), hours=newest.bars.hours)
        newest.bars = newest.outside.shown_with(_with_members(bars, newest.member_changes))

    def add(self, new: Mapping[str, History], at: str) -> None:
        """Bars after the newest row; and for a symbol not seen before, its history."""
        newest, before = self._newest, self.bars
        known = dict.fromkeys(before.symbols if before else (), _NO_BARS)
        # Years of warm-up load far quicker in one piece.
        symbols = [{"symbol": name, "history": pack_bars(each[:-1])} for name, each in new.items() if name not in known]
        rows = [
            row
            for symbol, history in new.items()
            for row in _rows(symbol, history if symbol in known else history[-1:], newest.edition)
        ]
        query = "SELECT time, symbol FROM bars WHERE time >= :time"
        withdrawn = set(map(tuple, self._database.rows(query, time=min((row["time"] for row in rows), default="z"))))
        self._database.add("symbols", symbols)
        self._database.add("bars", [row | {"at": at} for row in rows], "IGNORE")
        self._database.add("corrected_bars", [row for row in rows if (row["time"], row["symbol"]) in withdrawn])
        self._versions = None
        if before and not symbols:
            extended = before.extended(Bars.from_histories(known | dict(new)))
            newest.bars = newest.outside.shown_with(_with_members(extended, newest.member_changes))
            return
        self._in_memory = None
        if before:
            self._add_member_changes([_MemberChange(newest.edition, "", str(row["symbol"]), False) for row in symbols])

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
        self._database.add("origins", [{"symbol": name, **each._asdict(), "at": at} for name, each in changed.items()])
        known.update(changed)

    def add_revisions(self, revisions: Mapping[str, Sequence[Revision]], at: str) -> None:
        """Each is kept once, however often it is found."""
        rows = [
            {"symbol": symbol, "time": stamp(each.time), "field": each.field, "detail": str(each), "at": at}
            | {name: None if math.isnan(value) else value for name, value in (("was", each.was), ("now", each.now))}
            for symbol, found in revisions.items()
            for each in found
        ]
        self._database.add("revisions", rows, "IGNORE")

    def bar(self, symbol: str, time: str, edition: int | None = None) -> dict[str, float | None] | None:
        """Its values by name, in some edition or else the newest."""
        query = f"""
            SELECT {", ".join(FIELDS)} FROM ({_VERSIONS})
            WHERE symbol = :symbol AND time = :time AND edition <= coalesce(:edition, edition) ORDER BY edition"""
        rows = self._database.rows(query, symbol=symbol, time=time, edition=edition)
        return dict(rows[-1]._asdict()) if rows and rows[-1].close else None

    def history(self, symbol: str) -> History:
        """One symbol's bars as corrected. Those of the others are not read: it steps from one time to the next."""
        columns = f"edition, time, {', '.join(FIELDS)}"
        query = f"""
            WITH RECURSIVE times (time) AS (
                SELECT min(time) FROM bars UNION ALL
                SELECT (SELECT min(time) FROM bars WHERE time > times.time) FROM times WHERE time NOT NULL)
            SELECT {columns}, id FROM corrected_bars WHERE symbol = :symbol UNION ALL
            SELECT {columns}, NULL FROM times CROSS JOIN bars USING (time) WHERE symbol = :symbol
            ORDER BY edition, id NULLS LAST"""
        history = unpack_bars(self._database.value("SELECT history FROM symbols WHERE symbol = :symbol", symbol=symbol))
        if rows := self._database.rows(query, symbol=symbol):
            _, times, *values, _ = zip(*rows, strict=True)
            history = history.extended(History(np.array(times, TIME), np.array(values, float)))
        return _latest(history)

    @property
    def _newest(self) -> _Newest:
        if self._in_memory is None:
            edition = self._database.value("SELECT coalesce(max(id), 0) FROM editions")
            rows = self._database.rows("SELECT symbol, source, dropped FROM origins ORDER BY id")
            origins = {symbol: Origin(source, bool(dropped)) for symbol, source, dropped in rows}
            outside, has_bars = OutsideArchive(self._database), self._database.value("SELECT count(*) FROM symbols")
            bars = outside.shown_with(self._prices_as_of(edition)) if has_bars else None
            self._in_memory, self._versions = (
                _Newest(edition, bars, origins, outside, self._read_member_changes()),
                None,
            )
        return self._in_memory

    def _begin_edition(self, since: str, detail: str, at: str) -> None:
        newest = self._newest
        newest.edition = self._database.add("editions", [{"since": since, "detail": detail, "at": at}])
        self._versions = None

    def _add_member_changes(self, changes: Sequence[_MemberChange]) -> None:
        newest = self._newest
        assert newest.bars
        self._database.add("membership", [each._asdict() for each in changes])
        newest.member_changes += changes
        newest.bars = _with_members(newest.bars, newest.member_changes)

    def _read_member_changes(self) -> list[_MemberChange]:
        query = f"SELECT {', '.join(_MemberChange._fields)} FROM membership ORDER BY id"
        return [_MemberChange(*row) for row in self._database.rows(query)]

    def _read_versions(self) -> dict[str, tuple[NDArray[np.int64], History]]:
        """Every version of each symbol's bars, in the order written, with the edition of each."""
        own, versions = collections.defaultdict(list), {}
        for row in self._database.rows(_VERSIONS):
            own[row[0]].append(row[1:])
        for symbol, blob in self._database.rows("SELECT symbol, history FROM symbols ORDER BY id"):
            history = unpack_bars(blob)
            editions = np.zeros(len(history), np.int64)
            if own[symbol]:
                numbers, times, *values = zip(*own[symbol], strict=True)
                editions = np.concatenate([editions + numbers[0], numbers])
                history = history.extended(History(np.array(times, TIME), np.array(values, float)))
            versions[symbol] = editions, history
        return versions


def row_of(bars: Bars, time: str) -> int:
    return int(bars.times.values.searchsorted(np.datetime64(time)))


def time_of(bars: Bars, row: int) -> str:
    return stamp(bars.times.values[row])


def _latest(versions: History) -> History:
    """The last version of each bar, without those that were withdrawn."""
    backwards = versions[::-1]
    latest = backwards[np.unique(backwards.times, return_index=True)[1]]
    return latest[~np.isnan(latest.close)]


def _with_members(bars: Bars, changes: Sequence[_MemberChange]) -> Bars:
    if not changes:
        return bars
    columns = {symbol: j for j, symbol in enumerate(bars.symbols)}
    members = np.ones(bars.traded.close.shape, bool, order="F")
    rows = bars.times.values.searchsorted(np.array([each.time or "1000-01-01" for each in changes], TIME))
    for row, change in zip(rows, changes, strict=True):
        members[row:, columns[change.symbol]] = change.member
    return replace(bars, membership=members)


def _rows(symbol: str, history: History, edition: int) -> Iterable[dict[str, Any]]:
    for time, values in zip(history.times, history.values.T.tolist(), strict=True):
        yield {"time": stamp(time), "symbol": symbol, **dict(zip(FIELDS, values, strict=True)), "edition": edition}


def row_until(bars: Bars, time: str) -> int:
    """The last row at or before a time, or else the first."""
    return max(int(bars.times.values.searchsorted(np.datetime64(time), "right")) - 1, 0)

"""Where bars come from, when they are fit to trade on, and which open an order made now can have."""

import logging
import math
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from bot.paper.clock import Clock, stamp
from bot.paper.config import Config
from bot.paper.feed.ingest import NEAR, ingest, window_of
from bot.paper.feed.interface import STALE, Update
from bot.paper.feed.outside import OutsideFeed
from bot.paper.feed.roster import Roster, origins, sources_named
from bot.paper.feed.statements import Statements, hearsay_of, with_former_symbols
from bot.paper.feed.timetable import DailyTimetable, IntradayTimetable, Row, Timetable
from bot.paper.store.bars import Archive, Mask, time_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Origin
from data.bars import Bars
from data.feeds import YAHOO, VendorError
from data.history import History
from data.members import Members, read_members
from data.names import resolve
from data.quality.alignment import line_up
from data.sessions import TradingHours
from data.sources import SAMPLE, LeftOut, Loaded, load_histories, raise_for
from data.vendors.buffer import BufferedStore
from data.vendors.grid import Grid
from data.vendors.listing import Listing
from data.vendors.store import Store
from data.yahoo.batch import unanswered
from sinnbot_runtime.errors import InputError
from strategies.eligibility import listed

log = logging.getLogger(__name__)

DAY = timedelta(days=1)
FIRST_RETRY, SLOWEST_RETRY = timedelta(minutes=1), timedelta(minutes=30)
AFTER_THE_CLOSE = timedelta(hours=1)  # when even a delayed feed has given the day's intraday bars
LONGEST_LULL = 390  # minutes of trading without a bar, after which a symbol is missed


class SourceFeed:
    """The files and tickers of a config. A `patient` feed will be asked again soon, so it can wait for a bar."""

    is_replay = False

    def __init__(
        self,
        config: Config,
        journal: Journal,
        clock: Clock,
        patient: bool,
        session: Any = None,
        on_progress: Callable[[], object] = lambda: None,
    ) -> None:
        self._config, self._calendar, self._journal, self._clock = config, config.calendar, journal, clock
        self._patient, self._session, self._on_progress = patient, session, on_progress
        self._sources: list[Path | str] = config.sources or [SAMPLE]
        self._tickers = [source for source in self._sources if isinstance(source, str)]
        self._leaving: list[Path | str] = []  # sources that the config has dropped, of symbols that are still held
        self._former: list[Path | str] = []  # and of those that were held of late, whose past may still be corrected
        self._former_histories: dict[str, History] = {}
        self._outside = OutsideFeed(config)
        self._buffer = BufferedStore(config.feed, config.minutes) if config.minutes else None
        self._store = self._buffer or Store(config.feed)
        self._timetable = self._read_timetable()
        self._members: Members | None = None
        self._origins: dict[str, Origin] = {}
        self._doubts: dict[str, str] = {}
        self._files_read: list[object] = []
        self._histories: dict[str, History] = {}
        self._failures: dict[str, InputError] = {}
        self._flushed_for: date | None = None
        self._fetched_for: Row | None = None
        self._retry_at, self._pause = clock.now(), FIRST_RETRY

    @property
    def is_live(self) -> bool:
        """Whether it follows the real clock. Unless the config says, files do from when they are first up to date."""
        return bool(self._journal.recall("live since") if self._config.live is None else self._config.live)

    def files_state(self) -> list[object]:
        """Differs whenever a file has been added, removed or written."""
        sources = (*self._sources, *self._leaving, *self._former, *self._config.watch, *self._tables())
        return [state_of(source) for source in sources if isinstance(source, Path)]

    def next_bar_at(self) -> datetime:
        return self._timetable.complete_at(self._timetable.next_row(self._expected()))

    def newest_close(self, bars: Bars) -> str | None:
        """The time of the last intraday bar of the newest session that is over. None if the bars follow no clock."""
        if not (self._config.minutes and bars.hours):
            return None
        grid = Grid(self._calendar, self._config.minutes)
        ended = self._calendar.last_finished(grid.end(bars.times[-1].to_pydatetime()), timedelta())
        return stamp(np.datetime64(grid.last_ended(self._calendar.close(ended))))

    def flush(self) -> None:
        """Write the intraday bars that were fetched to the price store. The log has them anyway."""
        if self._buffer:
            try:
                self._buffer.flush()
            except InputError as error:
                log.warning("%s", error)

    def deliver(self, archive: Archive) -> Update:
        now, files, seen, statements = self._clock.now(), self.files_state(), archive.bars, self._journal.statements()
        in_full = any(statement.kind == "source" and not applied for statement, applied in statements)
        if in_full or self._should_fetch() or files != self._files_read:
            self._load(archive, now, in_full)
            self._files_read = files
        elif self._buffer and (session := self._calendar.last_finished(now, AFTER_THE_CLOSE)) != self._flushed_for:
            self._flushed_for = session
            self.flush()
        if not self._histories:
            raise_for(self._failures)
            return Update()
        fresh = self._finished()
        hours = self._hours_of(fresh, seen)
        if seen is None and self._tickers and not self._can_open(fresh):
            return Update()
        update = self._ingest(archive, fresh, statements)
        update.hours = hours
        if seen and update.new and self._is_mostly_missing(seen, fresh):
            update.new.clear()
            if not self.is_live:  # a live feed says so once its patience has run out
                update.problems["bars"] = f"Waiting: most symbols have no bar after {time_of(seen, -1)} yet."
        elif seen and self._should_wait(seen, {**fresh, **self._outside.watched}):
            update.new.clear()
        if not update.new:
            update.notes.clear()
        elif seen:
            update.notes += _screened_out(update, seen)
        self._doubts = update.doubts
        update.problems |= {f"symbol {symbol}": why for symbol, why in update.doubts.items()}
        for symbol, history in self._histories.items():
            if history.times[-1] >= np.datetime64(now.date() + 2 * DAY):
                update.problems[f"symbol {symbol}"] = f"{symbol} has bars dated in the future, which must wait."
        self._add_roster(archive, update, statements)
        self._outside.add_to(update, archive, fresh)
        return update

    def problems(self, archive: Archive) -> dict[str, str]:
        bars = archive.bars
        assert bars
        newest = bars.times.to_numpy()[-1]
        outside = self._outside.problems(bars, lambda symbol: self._timetable.trades_on(symbol, newest))
        return self._problems_of_bars(bars) | outside

    def _problems_of_bars(self, bars: Bars) -> dict[str, str]:
        reasons = self._reasons()
        all_failed = reasons.keys() >= self._histories.keys()
        if self._is_behind(bars) and (all_failed or not self._has_patience(self._overdue(bars))):
            reason = next(iter(reasons.values()), "If the exchange was shut, add that date to `closed`.")
            return {"feed": f"There are no bars for {self._name(self._expected(), bars)}, so no new orders. {reason}"}
        absent, newest = [bars.symbols[j] for j in np.flatnonzero(self._absent(bars))], bars.label(-1)
        if self._tickers:
            absent = [symbol for symbol in absent if self._timetable.trades_on(symbol, bars.times.to_numpy()[-1])]
        if outsiders := {symbol for symbol in absent if not bars.members[-1, bars.symbols.index(symbol)]}:
            outsiders -= self._journal.held_symbols()
            absent = [symbol for symbol in absent if symbol not in outsiders]
        for symbol in set(absent) - self._histories.keys() - self._failures.keys():
            reasons[symbol] = "No source has it. If it was bought out or renamed, see: sinnbot paper correct --help"
        failed = {  # a dead file in a folder is no problem, unless it once had bars
            name: error
            for name, error in self._failures.items()
            if name in bars.symbols or not isinstance(error, LeftOut)
        }
        return {f"symbol {symbol}": str(error) for symbol, error in failed.items()} | {
            f"symbol {symbol}": f"{symbol} has no bar for {newest}, so no new order. {reasons.get(symbol, '')}".strip()
            for symbol in absent
        }

    def frozen(self, bars: Bars) -> dict[str, str]:
        stale = np.isnan(bars.traded.close[-1]) | self._is_behind(bars)
        return {
            symbol: STALE for symbol, late in zip(bars.symbols, stale, strict=True) if late or symbol in self._doubts
        }

    def next_open(self) -> str | None:
        if not self.is_live:
            return None
        return stamp(self._timetable.next_to_open(self._clock.now()))

    def has_opened(self, due: str) -> bool:
        return self._timetable.opens_at(np.datetime64(due)) <= self._clock.now()

    def _tables(self) -> list[Path]:
        """The config's files that are not prices."""
        paths = (self._config.members, *(source.path for source in self._config.series.values()))
        return [path for path in paths if path]

    def _read_timetable(self) -> Timetable:
        if minutes := self._config.minutes:
            listing = Listing("EQUITY", self._calendar.zone.key, self._calendar.exchange, None, self._config.feed.delay)
            lag = listing.grid(minutes).lag if self._tickers or self._outside.tickers else timedelta()
            return IntradayTimetable(Grid(self._calendar, minutes, lag))
        has_files = any(isinstance(source, Path) for source in self._sources)
        listings, watched = self._store.listings(self._tickers), self._store.listings(self._outside.tickers)
        return DailyTimetable(self._calendar, listings, has_files, watched)

    def _expected(self) -> Row:
        """The newest row that should have all its bars."""
        return self._timetable.last_complete(self._clock.now())

    def _is_behind(self, bars: Bars) -> bool:
        return self.is_live and bool(bars.times.to_numpy()[-1] < self._expected())

    def _overdue(self, bars: Bars) -> Row:
        """The row from which patience counts. Intraday, another soon takes the place of the newest."""
        return self._timetable.next_row(bars.times.to_numpy()[-1]) if self._config.minutes else self._expected()

    def _has_patience(self, row: Row) -> bool:
        return self._clock.now() < self._timetable.complete_at(row) + timedelta(minutes=self._config.patience_minutes)

    def _awaits_stragglers(self) -> bool:
        """Intraday, a quiet stock often has no bar, and one that is only late comes as a correction."""
        return self._patient and not self._config.minutes and self._has_patience(self._expected())

    def _absent(self, bars: Bars) -> Mask:
        """Who lacks the newest bar, or intraday all of a long lull's, and is not yet delisted."""
        rows = math.ceil(LONGEST_LULL / self._config.minutes) if self._config.minutes else 1
        absent = np.asarray(np.isnan(bars.traded.close[-rows:]).all(axis=0))
        return absent & listed(bars)[-1] if absent.any() else absent

    def _name(self, row: Row, bars: Bars) -> str:
        return bars.hours.label(row) if bars.hours else stamp(row)

    def _should_fetch(self) -> bool:
        """Once for each row, and then ever more rarely for as long as a ticker (intraday, most) lacks its bar."""
        tickers = {*self._tickers, *self._outside.tickers}
        if not tickers:
            return False
        if self._expected() != self._fetched_for:
            return True
        late = tickers.intersection(self._late(self._histories | self._outside.watched, self._expected()))
        tolerated = len(tickers) // 2 if self._config.minutes else 0
        is_missing = bool(self._may_pass()) or self._outside.may_pass or len(late) > tolerated
        return is_missing and self._clock.now() >= self._retry_at

    def _may_pass(self) -> list[str]:
        """The tickers without any bars, for a reason that asking again can mend."""
        return [name for name, error in self._failures.items() if isinstance(error, VendorError) and error.may_pass]

    def _ingest(self, archive: Archive, fresh: dict[str, History], statements: Statements) -> Update:
        """A symbol that is gone from the sources is only corrected: it gets no new bars."""

        def is_next(before: np.datetime64, after: np.datetime64) -> bool:
            row = after if self._config.minutes else after.astype("datetime64[D]")
            return bool(row <= self._timetable.next_row(before))

        former = line_up(self._former_histories, self._config.reading["dated_at"]) if self._former_histories else {}
        copies = with_former_symbols(fresh, former, archive.bars, statements) if archive.bars else fresh
        update = ingest(archive, copies, hearsay_of(statements, list(copies), is_next, self.is_live))
        for symbol in copies.keys() - fresh.keys():
            update.new.pop(symbol, None)
            update.doubts.pop(symbol, None)
        return update

    def _add_roster(self, archive: Archive, update: Update, statements: Statements) -> None:
        """Who is to be traded from now on, and the statements that this update applies."""
        seen, ended = archive.bars, set()
        symbols = {symbol.upper(): symbol for symbol in (*(seen.symbols if seen else ()), *update.new)}
        for statement, applied in statements:
            if statement.new_symbol and statement.new_symbol.upper() not in symbols:
                waiting = f"It is to become {statement.new_symbol}, which has no bars. Add that to `sources`."
                update.problems[f"symbol {statement.symbol}"] = waiting
                continue
            if statement.new_symbol:
                statement = statement._replace(new_symbol=symbols[statement.new_symbol.upper()])
                ended.discard(statement.new_symbol)
            if statement.kind in ("buyout", "rename"):
                ended.add(statement.symbol)
            if not applied:
                update.applied.append(statement)
        wanted = {
            symbol: origin._replace(dropped=origin.dropped or symbol in ended)
            for symbol, origin in self._origins.items()
            if symbol.upper() in symbols
        }
        update.origins = {symbol: each for symbol, each in wanted.items() if each != archive.origins.get(symbol)}
        roster = Roster(self._members, {symbol for symbol, origin in wanted.items() if origin.dropped})
        if update.new or (seen and (roster.at(seen.times[-1:], seen.symbols) != seen.members[-1:]).any()):
            update.members = roster

    def _load(self, archive: Archive, now: datetime, full: bool) -> None:
        """Tickers that are current come from the store, so only the others cost a request."""

        def load(sources: list[Path | str]) -> Loaded:
            fetching: dict[str, Any] = {
                "now": now,
                "session": self._session,
                "sleep": self._clock.sleep,
                "store": self._store,
                "full": full and not self._buffer,  # that would be years of intraday bars
                "passing_over": self._tables(),
            }
            return load_histories(*sources, **self._config.reading, **fetching, progress=lambda *_: self._on_progress())

        self._limit_buffer(archive.bars, full)
        if self._config.members:
            self._members = read_members(self._config.members, self._config.reading["date_order"])
        loaded, folder = load(self._sources), self._config.log.parent
        self._histories, self._failures = dict(loaded.histories), dict(loaded.failures)
        self._outside.take_watched(self._histories, load)
        self._origins = origins(archive, self._sources, self._histories, self._failures, folder)
        # What was dropped has still to be sold, and at a current price.
        dropped = {symbol for symbol, origin in self._origins.items() if origin.dropped}
        leaving = dropped & self._journal.held_symbols() if dropped else set()
        self._leaving = sources_named((self._origins[symbol].source for symbol in leaving), folder)
        if self._leaving:
            self._histories |= {name: each for name, each in load(self._leaving).histories.items() if name in leaving}
        former = dropped - leaving
        if former and (seen := archive.bars):
            former &= self._journal.symbols_in_ledger("" if full else time_of(seen, -min(window_of(seen), len(seen))))
        self._former = sources_named((self._origins[symbol].source for symbol in former), folder)
        found = load(self._former).histories if self._former else {}
        self._former_histories = {name: each for name, each in found.items() if name in former}
        self._tickers = [source for source in (*self._sources, *self._leaving) if isinstance(source, str)]
        self._timetable = self._read_timetable()
        if (row := self._timetable.last_complete(now)) != self._fetched_for:
            self._fetched_for, self._pause = row, FIRST_RETRY
        self._retry_at, self._pause = self._clock.now() + self._pause, min(2 * self._pause, SLOWEST_RETRY)

    def _limit_buffer(self, seen: Bars | None, full: bool) -> None:
        """To the bars that are compared with the archive's."""
        if self._buffer and full:
            self._buffer.forget()
        elif self._buffer and seen:
            first = seen.times.to_numpy()[-min(2 * window_of(seen) + NEAR, len(seen))].astype("datetime64[D]")
            for symbol in seen.symbols:
                self._buffer.keep_from(symbol, first)

    def _late(self, histories: dict[str, History], row: Row) -> list[str]:
        """The symbols whose market was open for the row, but whose bars end before it."""
        return [
            symbol
            for symbol, history in histories.items()
            if history.times[-1] < row and self._timetable.trades_on(symbol, row)
        ]

    def _can_open(self, fresh: dict[str, History]) -> bool:
        """An account spends its cash on the symbols of its first row, so that row waits for all that may yet come."""
        late = self._late(fresh, max(history.times[-1] for history in fresh.values()))
        lacking = [ticker for ticker in self._tickers if ticker in late or ticker not in fresh]
        awaited = self._unanswered()
        if not awaited and 2 * len(lacking) >= len({*fresh, *self._tickers}):
            awaited = lacking
        if awaited:
            names = ", ".join(awaited[:10]) + (", ..." if len(awaited) > 10 else "")
            reason = self._reasons().get(awaited[0], "")
            advice = f"No account opens until there are bars for {names}; take any that is gone out of `sources`."
            raise InputError(f"{advice} {reason}".strip())
        return not (late and self._awaits_stragglers())

    def _unanswered(self) -> list[str]:
        """The tickers that lack a bar only because their vendor failed."""
        if self._config.feed is YAHOO:
            return unanswered(self._tickers, self._store, self._clock.now())
        return self._tickers if self._reasons().keys() >= set(self._tickers) else self._may_pass()

    def _hours_of(self, fresh: dict[str, History], seen: Bars | None) -> TradingHours | None:
        """Refuses bars that are not of the config's interval and exchange, or not of those that the log has."""
        hours, minutes = TradingHours.of(fresh.values()), self._config.minutes
        if minutes:
            for symbol, history in fresh.items():
                if (exchange := history.provenance.exchange) != self._calendar.exchange:
                    where = f"follows {exchange}" if exchange else "has no intraday bars"
                    raise InputError(
                        f"{symbol} {where}, but the config has {minutes}m bars of {self._calendar.exchange}."
                    )
            if hours and hours.minutes != minutes:
                raise InputError(f"interval is {minutes}m, but the files have bars of {hours.minutes:g} minutes.")
        if seen and (minutes or (seen.hours and self._tickers)) and hours != seen.hours:
            raise InputError("The log began with another interval or exchange. Use a new config and log for this one.")
        return hours

    def _reasons(self) -> dict[str, str]:
        """Why a symbol may lack its newest bar."""
        reasons = {symbol: str(error) for symbol, error in self._failures.items()}
        for symbol, history in self._histories.items():
            reasons.update((symbol, each.message) for each in history.findings if each.kind == "stale")
        return reasons

    def _finished(self) -> dict[str, History]:
        """The histories without today's bar, if that is still forming."""
        histories = line_up(self._histories, self._config.reading["dated_at"])
        if not self._config.minutes and any(history[-50:].intraday for history in histories.values()):
            if self.is_live:
                raise InputError('These bars are intraday, so a live feed needs their length, such as interval = "5m".')
            return dict(histories)
        last = expected = self._expected()
        if not (self._tickers or self._config.minutes):  # files may have bars on days that are no session
            last = max(expected, np.datetime64(self._calendar.date_at(self._clock.now()) - DAY))
        fresh = {symbol: known for symbol, history in histories.items() if (known := history.until(last))}
        if not fresh:
            raise InputError(f"There are no finished bars: all are dated after {stamp(last)}.")
        if self._config.live is None and max(each.times[-1] for each in fresh.values()) >= expected:
            self._journal.remember("live since", stamp(expected))
        return fresh

    def _is_mostly_missing(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """As after a download that was cut short. Taking the few new bars would close their rows to all the rest."""
        closed = seen.times.to_numpy()[-1]
        current = (seen.symbols[j] for j in np.flatnonzero(~np.isnan(seen.traded.close[-1])))
        awaited = [symbol for symbol in current if symbol in fresh or symbol in self._failures]
        if self._tickers:
            row = self._expected()
            awaited = [symbol for symbol in awaited if self._timetable.trades_on(symbol, row)]
        moved_on = sum(history.times[-1] > closed for history in fresh.values())
        return 0 < 2 * moved_on < len(awaited)

    def _should_wait(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """Briefly after a close, for the rest of the next row. A bar that comes later still is a correction."""
        if not (self.is_live and self._awaits_stragglers()):
            return False
        closed = seen.times.to_numpy()[-1]
        return any(fresh[symbol].times[-1] >= closed for symbol in self._late(fresh, self._expected()))


def _screened_out(update: Update, seen: Bars) -> list[str]:
    """What was kept out of the new bars when they were read."""
    closed = seen.times.to_numpy()[-1]
    findings = (each for history in update.new.values() for each in history.findings if each.time is not None)
    return [each.message for each in findings if each.kind.startswith(("impossible", "moved")) and each.time > closed]


def state_of(source: Path) -> object:
    try:
        return [(path, (stat := Path(path).stat()).st_mtime_ns, stat.st_size) for path in resolve(source)]
    except (InputError, OSError):
        return None

"""Where bars come from, when they are fit to trade on, and which open an order made now can have."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from bot.paper.clock import Clock
from bot.paper.config import Config
from bot.paper.feed.ingest import Hearsay, ingest
from bot.paper.feed.interface import STALE, Update
from bot.paper.feed.outside import OutsideFeed
from bot.paper.feed.roster import Roster, origins, sources_named
from bot.paper.feed.timetable import Timetable
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Origin, Statement
from data.bars import Bars
from data.history import History
from data.members import Members, read_members
from data.names import resolve
from data.quality.alignment import line_up
from data.sources import SAMPLE, LeftOut, Loaded, load_histories, raise_for
from data.vendors.store import Store
from data.yahoo.batch import unanswered
from data.yahoo.client import YahooError
from sinnbot_runtime.errors import InputError
from strategies.eligibility import DAYS_TO_DELISTING

DAY = timedelta(days=1)
FIRST_RETRY, SLOWEST_RETRY = timedelta(minutes=1), timedelta(minutes=30)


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
        self._outside = OutsideFeed(config)
        self._timetable = self._read_timetable()
        self._members: Members | None = None
        self._origins: dict[str, Origin] = {}
        self._doubts: dict[str, str] = {}
        self._files_read: list[object] = []
        self._histories: dict[str, History] = {}
        self._failures: dict[str, InputError] = {}
        self._fetched_for: date | None = None
        self._retry_at, self._pause = clock.now(), FIRST_RETRY

    @property
    def is_live(self) -> bool:
        """Whether it follows the real clock. Unless the config says, files do from when they are first up to date."""
        return bool(self._journal.recall("live since") if self._config.live is None else self._config.live)

    def files_state(self) -> list[object]:
        """Differs whenever a file has been added, removed or written."""
        sources = (*self._sources, *self._leaving, *self._config.watch, *self._tables())
        return [state_of(source) for source in sources if isinstance(source, Path)]

    def next_bar_at(self) -> datetime:
        return self._timetable.complete_at(self._timetable.next_session(self._expected()))

    def deliver(self, archive: Archive) -> Update:
        now, files, seen, statements = self._clock.now(), self.files_state(), archive.bars, self._journal.statements()
        unapplied = [statement for statement, applied in statements if not applied]
        in_full = any(statement.kind == "source" for statement in unapplied)
        if in_full or self._should_fetch() or files != self._files_read:
            self._load(archive, now, in_full)
            self._files_read = files
        if not self._histories:
            raise_for(self._failures)
            return Update()
        fresh = self._finished()
        if seen is None and self._tickers and not self._can_open(fresh):
            return Update()
        if seen:  # what a user states holds also for a symbol that no source has any more
            fresh |= {name: seen.history(name) for each in unapplied if (name := each.symbol) and name not in fresh}
        update = ingest(archive, fresh, self._hearsay(statements, list(fresh)))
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
        today = bars.times[-1].date()
        outside = self._outside.problems(bars, lambda symbol: self._timetable.trades_on(symbol, today))
        return self._problems_of_bars(bars) | outside

    def _problems_of_bars(self, bars: Bars) -> dict[str, str]:
        reasons = self._reasons()
        all_failed = reasons.keys() >= self._histories.keys()
        if self._is_behind(bars) and (all_failed or not self._has_patience()):
            reason = next(iter(reasons.values()), "If the exchange was shut, add that date to `closed`.")
            return {"feed": f"There are no bars for {self._expected()}, so no new orders. {reason}"}
        missing, newest = np.isnan(bars.traded.close[-DAYS_TO_DELISTING:]), time_of(bars, -1)
        absent = [bars.symbols[j] for j in np.flatnonzero(missing[-1] & ~missing.all(axis=0))]
        if self._tickers:
            absent = [symbol for symbol in absent if self._timetable.trades_on(symbol, bars.times[-1].date())]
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

    def next_open(self) -> date | None:
        if not self.is_live:
            return None
        return self._timetable.next_to_open(self._clock.now())

    def has_opened(self, session: date) -> bool:
        return self._timetable.opens_at(self._timetable.next_session(session - DAY)) <= self._clock.now()

    def _tables(self) -> list[Path]:
        """The config's files that are not prices."""
        paths = (self._config.members, *(source.path for source in self._config.series.values()))
        return [path for path in paths if path]

    def _read_timetable(self) -> Timetable:
        has_files = any(isinstance(source, Path) for source in self._sources)
        return Timetable(
            self._calendar, Store().listings(self._tickers), has_files, Store().listings(self._outside.tickers)
        )

    def _expected(self) -> date:
        """The newest session that should have all its bars."""
        return self._timetable.last_complete(self._clock.now())

    def _is_behind(self, bars: Bars) -> bool:
        return self.is_live and bars.times[-1].date() < self._expected()

    def _has_patience(self) -> bool:
        patience = timedelta(minutes=self._config.patience_minutes)
        return self._clock.now() < self._timetable.complete_at(self._expected()) + patience

    def _should_fetch(self) -> bool:
        """Once for each session, and then ever more rarely for as long as a ticker lacks its bar."""
        tickers = {*self._tickers, *self._outside.tickers}
        if not tickers:
            return False
        if self._expected() != self._fetched_for:
            return True
        may_pass = any(isinstance(error, YahooError) and error.may_pass for error in self._failures.values())
        late = self._late(self._histories | self._outside.watched, self._expected())
        is_missing = may_pass or self._outside.may_pass or not tickers.isdisjoint(late)
        return is_missing and self._clock.now() >= self._retry_at

    def _hearsay(self, statements: list[tuple[Statement, str | None]], symbols: list[str]) -> Hearsay:
        events: dict[str, list[Statement]] = {}
        vouched: dict[str, str] = {}
        in_full = []
        for statement, applied in statements:
            concerned = [statement.symbol] if statement.symbol else symbols
            if statement.kind in ("split", "dividend"):
                events.setdefault(concerned[0], []).append(statement)
            if not applied and statement.kind in ("split", "dividend", "source"):
                in_full += concerned
            elif applied and statement.kind == "source":
                vouched |= dict.fromkeys(concerned, applied)

        def is_next(before: np.datetime64, after: np.datetime64) -> bool:
            last, first = (date.fromisoformat(str(time)[:10]) for time in (before, after))
            return first <= self._timetable.next_session(last)

        return Hearsay(is_next, self.is_live, events, vouched, in_full)

    def _add_roster(self, archive: Archive, update: Update, statements: list[tuple[Statement, str | None]]) -> None:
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
            fetching = {"now": now, "session": self._session, "sleep": self._clock.sleep, "full": full}
            fetching["passing_over"] = self._tables()
            return load_histories(*sources, **self._config.reading, **fetching, progress=lambda *_: self._on_progress())

        if self._config.members:
            self._members = read_members(self._config.members, self._config.reading["date_order"])
        loaded, folder = load(self._sources), self._config.log.parent
        self._histories, self._failures = dict(loaded.histories), dict(loaded.failures)
        self._outside.take_watched(self._histories, load)
        self._origins = origins(archive, self._sources, self._histories, self._failures, folder)
        # What was dropped has still to be sold, and at a current price.
        leaving = {symbol for symbol, origin in self._origins.items() if origin.dropped}
        leaving &= self._journal.held_symbols() if leaving else set()
        self._leaving = sources_named((self._origins[symbol].source for symbol in leaving), folder)
        if self._leaving:
            self._histories |= {name: each for name, each in load(self._leaving).histories.items() if name in leaving}
        self._tickers = [source for source in (*self._sources, *self._leaving) if isinstance(source, str)]
        self._timetable = self._read_timetable()
        if (session := self._timetable.last_complete(now)) != self._fetched_for:
            self._fetched_for, self._pause = session, FIRST_RETRY
        self._retry_at, self._pause = self._clock.now() + self._pause, min(2 * self._pause, SLOWEST_RETRY)

    def _late(self, histories: dict[str, History], session: date) -> list[str]:
        """The symbols whose market was open for the session, but whose bars end before it."""
        return [
            symbol
            for symbol, history in histories.items()
            if history.times[-1] < np.datetime64(session) and self._timetable.trades_on(symbol, session)
        ]

    def _can_open(self, fresh: dict[str, History]) -> bool:
        """An account spends its cash on the symbols of its first row, so that row waits for all that may yet come."""
        late = self._late(fresh, max(history.times[-1] for history in fresh.values()).item().date())
        lacking = [ticker for ticker in self._tickers if ticker in late or ticker not in fresh]
        awaited = unanswered(self._tickers, Store(), self._clock.now())
        if not awaited and 2 * len(lacking) >= len({*fresh, *self._tickers}):
            awaited = lacking
        if awaited:
            names = ", ".join(awaited[:10]) + (", ..." if len(awaited) > 10 else "")
            reason = self._reasons().get(awaited[0], "")
            advice = f"No account opens until there are bars for {names}; take any that is gone out of `sources`."
            raise InputError(f"{advice} {reason}".strip())
        return not (late and self._patient and self._has_patience())

    def _reasons(self) -> dict[str, str]:
        """Why a symbol may lack its newest bar."""
        reasons = {symbol: str(error) for symbol, error in self._failures.items()}
        for symbol, history in self._histories.items():
            reasons.update((symbol, each.message) for each in history.findings if each.kind == "stale")
        return reasons

    def _finished(self) -> dict[str, History]:
        """The histories without today's bar, if that is still forming."""
        histories = line_up(self._histories, self._config.reading["dated_at"])
        if any(history[-50:].intraday for history in histories.values()):
            if self.is_live:
                raise InputError("A live feed needs daily bars, and these are intraday.")
            return dict(histories)
        expected = self._expected()
        # Files may have bars on days that are no session. With tickers, such a bar waits for the next one.
        last = expected if self._tickers else max(expected, self._calendar.date_at(self._clock.now()) - DAY)
        fresh = {symbol: known for symbol, history in histories.items() if (known := history.until(last))}
        if not fresh:
            raise InputError(f"There are no finished bars: all are dated after {last}.")
        if self._config.live is None and max(each.times[-1] for each in fresh.values()) >= np.datetime64(expected):
            self._journal.remember("live since", expected.isoformat())
        return fresh

    def _is_mostly_missing(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """As after a download that was cut short. Taking the few new bars would close their rows to all the rest."""
        closed = seen.times.to_numpy()[-1]
        current = (seen.symbols[j] for j in np.flatnonzero(~np.isnan(seen.traded.close[-1])))
        listed = [symbol for symbol in current if symbol in fresh or symbol in self._failures]
        if self._tickers:
            session = self._expected()
            listed = [symbol for symbol in listed if self._timetable.trades_on(symbol, session)]
        moved_on = sum(history.times[-1] > closed for history in fresh.values())
        return 0 < 2 * moved_on < len(listed)

    def _should_wait(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """Briefly after a close, for the rest of the next row. A bar that comes later still is a correction."""
        if not (self.is_live and self._patient and self._has_patience()):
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

"""Reading the config's sources: when to ask them again, and what they last gave."""

import logging
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bot.paper.clock import NEVER, Clock
from bot.paper.config.reading import Config
from bot.paper.feed.ingest import window_of
from bot.paper.feed.roster import origins, sources_named
from bot.paper.feed.series_feed import OutsideFeed
from bot.paper.feed.timetable import DailyTimetable, IntradayTimetable, Row, Timetable
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Origin
from data.bars import Bars
from data.feeds import YAHOO, VendorError
from data.history import History
from data.loading.histories import SAMPLE, Loaded, load_histories
from data.members import Members, read_members
from data.quality.reconciler import NEAR
from data.readers.files.names import resolve
from data.readers.vendors.buffer import BufferedStore
from data.readers.vendors.grid import Grid
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store
from data.readers.yahoo.batch import unanswered
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

FIRST_RETRY, SLOWEST_RETRY = timedelta(minutes=1), timedelta(minutes=30)
DORMANT = np.timedelta64(7, "D")  # without a bar, after which a ticker is halted or delisted, and not late
AFTER_THE_CLOSE = timedelta(hours=1)  # when even a delayed feed has given the day's intraday bars


class Fetcher:
    def __init__(
        self,
        config: Config,
        journal: Journal,
        clock: Clock,
        session: Any,
        on_progress: Callable[[], object],
    ) -> None:
        self._config = config
        self._calendar = config.calendar
        self._journal = journal
        self._clock = clock
        self._session = session
        self._on_progress = on_progress
        self._sources: list[Path | str] = config.sources or [SAMPLE]
        self.tickers = [source for source in self._sources if isinstance(source, str)]
        self._leaving: list[Path | str] = []  # sources that the config has dropped, of symbols that are still held
        self._former: list[Path | str] = []  # and of those that were held of late, whose past may still be corrected
        self.former_histories: dict[str, History] = {}
        self.outside = OutsideFeed(config)
        self._buffer = BufferedStore(config.feed, config.minutes) if config.minutes else None
        self._store = self._buffer or Store(config.feed)
        self.members: Members | None = None
        self.origins: dict[str, Origin] = {}
        self._files_read: list[object] = []
        self.histories: dict[str, History] = {}
        self.failures: dict[str, InputError] = {}
        self._flushed_for: date | None = None
        self._fetched_for: Row | None = None
        self._retry_at = clock.now()
        self._pause = FIRST_RETRY

    @cached_property
    def timetable(self) -> Timetable:
        """When the rows are due. This reads each ticker's stored bars, so it is not built before it is needed."""
        return self._read_timetable()

    def refresh(self, archive: Archive, in_full: bool) -> None:
        """Read the sources again if a file has changed or a bar is due, and `in_full` from their first bar."""
        now, files = self._clock.now(), self.files_state()
        if in_full or self._should_fetch() or files != self._files_read:
            self._load(archive, now, in_full)
            self._files_read = files
        elif self._buffer and (session := self._calendar.last_finished(now, AFTER_THE_CLOSE)) != self._flushed_for:
            self._flushed_for = session
            self.flush()

    def files_state(self) -> list[object]:
        """Differs whenever a file has been added, removed or written."""
        sources = (*self._sources, *self._leaving, *self._former, *self._config.watch, *self._tables())
        return [state_of(source) for source in sources if isinstance(source, Path)]

    def sources_state(self) -> list[object]:
        """Like `files_state`, but the same in any process, and also of the sources that the config has dropped."""
        return [state_of(source) for source in (*self._every_source(), *self._tables()) if isinstance(source, Path)]

    def store_state(self) -> list[object]:
        """Differs whenever the stored bars of a ticker have been written."""
        return [_stamp(self._store.path_of(source)) for source in self._every_source() if isinstance(source, str)]

    def next_try(self) -> datetime:
        """When a ticker that lacks its bar is to be asked for again. One that has long had none waits for the next."""
        histories, expected = self.histories | self.outside.watched, self.expected()
        late = sorted({*self.tickers, *self.outside.tickers}.intersection(self.late(histories, expected)))
        if self._may_pass() or self.outside.may_pass or (late and self._unanswered(late)):
            return self._clock.now()
        return self._retry_at if any(histories[each].times[-1] >= expected - DORMANT for each in late) else NEVER

    def flush(self) -> None:
        """Write the intraday bars that were fetched to the price store. The log has them anyway."""
        if self._buffer:
            try:
                self._buffer.flush()
            except InputError as error:
                log.warning("%s", error)

    def expected(self) -> Row:
        """The newest row that should have all its bars."""
        return self.timetable.last_complete(self._clock.now())

    def late(self, histories: dict[str, History], row: Row) -> list[str]:
        """The symbols whose market was open for the row, but whose bars end before it."""
        return [
            symbol
            for symbol, history in histories.items()
            if history.times[-1] < row and self.timetable.trades_on(symbol, row)
        ]

    def reasons(self) -> dict[str, str]:
        """Why a symbol may lack its newest bar."""
        reasons = {symbol: str(error) for symbol, error in self.failures.items()}
        for symbol, history in self.histories.items():
            reasons.update((symbol, each.message) for each in history.findings if each.kind == "stale")
        return reasons

    def unanswered(self) -> list[str]:
        """The tickers that lack a bar only because their vendor failed."""
        return self._unanswered(self.tickers)

    def _unanswered(self, tickers: list[str]) -> list[str]:
        if self._config.feed is YAHOO:
            return unanswered(tickers, self._store, self._clock.now())
        return tickers if self.reasons().keys() >= set(self.tickers) else self._may_pass()

    def _every_source(self) -> list[Path | str]:
        dropped = sources_named(self._journal.dropped_sources(), self._config.log.parent)
        return [*self._sources, *dropped, *self._config.watch]

    def _tables(self) -> list[Path]:
        """The config's files that are not prices."""
        paths = (self._config.members, *(source.path for source in self._config.series.values()))
        return [path for path in paths if path]

    def _read_timetable(self) -> Timetable:
        if minutes := self._config.minutes:
            listing = Listing("EQUITY", self._calendar.zone.key, self._calendar.exchange, None, self._config.feed.delay)
            lag = listing.grid(minutes).lag if self.tickers or self.outside.tickers else timedelta()
            return IntradayTimetable(Grid(self._calendar, minutes, lag))
        has_files = any(isinstance(source, Path) for source in self._sources)
        listings, watched = self._store.listings(self.tickers), self._store.listings(self.outside.tickers)
        return DailyTimetable(self._calendar, listings, has_files, watched)

    def _should_fetch(self) -> bool:
        """Once for each row, and then ever more rarely for as long as a ticker (intraday, most) lacks its bar."""
        tickers = {*self.tickers, *self.outside.tickers}
        if not tickers:
            return False
        if self.expected() != self._fetched_for:
            return True
        late = tickers.intersection(self.late(self.histories | self.outside.watched, self.expected()))
        tolerated = len(tickers) // 2 if self._config.minutes else 0
        is_missing = bool(self._may_pass()) or self.outside.may_pass or len(late) > tolerated
        return is_missing and self._clock.now() >= self._retry_at

    def _may_pass(self) -> list[str]:
        """The tickers without any bars, for a reason that asking again can mend."""
        return [name for name, error in self.failures.items() if isinstance(error, VendorError) and error.may_pass]

    def _load(self, archive: Archive, now: datetime, full: bool) -> None:
        """Tickers that are current come from the store, so only the others cost a request."""

        def load(sources: list[Path | str]) -> Loaded:
            return load_histories(
                *sources,
                progress=lambda *_: self._on_progress(),
                now=now,
                session=self._session,
                sleep=self._clock.sleep,
                full=full and not self._buffer,  # A full fetch of intraday bars would ask for years of them.
                store=self._store,
                passing_over=self._tables(),
                **self._config.reading,
            )

        self._limit_buffer(archive.bars, full)
        if self._config.members:
            self.members = read_members(self._config.members, self._config.reading["date_order"])
        loaded = load(self._sources)
        folder = self._config.log.parent
        self.histories, self.failures = dict(loaded.histories), dict(loaded.failures)
        self.outside.take_watched(self.histories, load)
        self.origins = origins(archive, self._sources, self.histories, self.failures, folder)
        # What was dropped has still to be sold, and at a current price.
        dropped = {symbol for symbol, origin in self.origins.items() if origin.dropped}
        leaving = dropped & self._journal.held_symbols() if dropped else set()
        self._leaving = sources_named((self.origins[symbol].source for symbol in leaving), folder)
        if self._leaving:
            self.histories |= {name: each for name, each in load(self._leaving).histories.items() if name in leaving}
        former = dropped - leaving
        if former and (seen := archive.bars):
            former &= self._journal.symbols_in_ledger("" if full else time_of(seen, -min(window_of(seen), len(seen))))
        self._former = sources_named((self.origins[symbol].source for symbol in former), folder)
        found = load(self._former).histories if self._former else {}
        self.former_histories = {name: each for name, each in found.items() if name in former}
        self.tickers = [source for source in (*self._sources, *self._leaving) if isinstance(source, str)]
        self.timetable = self._read_timetable()
        if (row := self.timetable.last_complete(now)) != self._fetched_for:
            self._fetched_for, self._pause = row, FIRST_RETRY
        self._retry_at = self._clock.now() + self._pause
        self._pause = min(2 * self._pause, SLOWEST_RETRY)

    def _limit_buffer(self, seen: Bars | None, full: bool) -> None:
        """Keep in memory only the intraday bars that are compared with the archive's, or all for a full comparison."""
        if self._buffer and full:
            self._buffer.forget()
        elif self._buffer and seen:
            first = seen.times.to_numpy()[-min(2 * window_of(seen) + NEAR, len(seen))].astype("datetime64[D]")
            for symbol in seen.symbols:
                self._buffer.keep_from(symbol, first)


def state_of(source: Path) -> object:
    try:
        return [_stamp(Path(path)) for path in resolve(source)]
    except InputError:
        return None


def _stamp(file: Path) -> tuple[str, int, int, int] | None:
    """A copy can keep a file's size and the time of its writing, but not that of its last change."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

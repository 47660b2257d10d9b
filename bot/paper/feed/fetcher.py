"""The fetcher reads the config's files and tickers, keeps the latest copies, and knows when to read them again."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bot.paper.clock import NEVER, Clock
from bot.paper.config.reading import Config
from bot.paper.feed.ingest import start_of_last_rows, window_of
from bot.paper.feed.interface import Histories
from bot.paper.feed.roster import Origins, Sources, origins, sources_named, tickers_among
from bot.paper.feed.series_feed import SeriesFeed
from bot.paper.feed.timetable import DailyTimetable, IntradayTimetable, Row, Timetable, newest_row
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from data.feeds import YAHOO, is_temporary
from data.loading.histories import SAMPLE, Loaded, load_histories
from data.members import Members
from data.quality.reconciler import NEAR
from data.readers.files.names import resolve
from data.readers.members import read_members
from data.readers.vendors.buffer import BufferedStore
from data.readers.vendors.grid import Grid
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store
from data.readers.yahoo.batch import unanswered
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

FIRST_RETRY = timedelta(minutes=1)  # The pause before a download is tried again doubles from this to SLOWEST_RETRY.
SLOWEST_RETRY = timedelta(minutes=30)
DORMANT = np.timedelta64(7, "D")  # A ticker without a bar for this long is halted or delisted, rather than late.
FULL_FETCH_BARS = 20  # Each ticker's whole daily history is fetched once in this many bars, to notice old revisions.
AFTER_THE_CLOSE = timedelta(hours=1)  # By then even a delayed feed has given all of the day's intraday bars.


@dataclass
class Fetcher:
    """The latest copy of each source of a config, which `refresh` keeps up to date."""

    config: Config
    journal: Journal
    clock: Clock
    session: Any  # the HTTP session for Yahoo, or None for the default
    on_progress: Callable[[], object]  # called after each file or ticker, so that a slow load is not taken for a hang

    def __post_init__(self) -> None:
        config = self.config
        self.calendar = config.calendar
        self.minutes = config.minutes  # the length of an intraday bar, or None for daily bars
        self.series = SeriesFeed(config)
        self.histories: Histories = {}  # of the symbols to trade, and of dropped symbols that are still held
        self.former_histories: Histories = {}  # of dropped symbols that were held lately, and may yet be corrected
        self.failures: dict[str, InputError] = {}  # why a symbol could not be read
        self.is_reloaded = True  # whether the copies' old bars are still to be compared with the archive's
        self.members: Members | None = None
        self.origins: Origins = {}
        self._sources: Sources = config.sources or [SAMPLE]
        self.tickers = tickers_among(self._sources)
        series_files = (each.path for each in config.series.values())
        self._other_files = [path for path in (config.members, *series_files, *config.deposit_files) if path]
        self._buffer = BufferedStore(config.feed, self.minutes) if self.minutes else None
        self._store = self._buffer or Store(config.feed)
        self._files_read: object = None  # what `files_state` returned before the last load
        self._flushed_for: date | None = None
        self._fetched_for: Row | None = None
        self._retry_at = NEVER
        self._retry_pause = FIRST_RETRY

    @cached_property
    def timetable(self) -> Timetable:
        """The times at which rows are due. It is built on first use, because that reads each ticker's stored bars."""
        return self._read_timetable()

    def refresh(self, archive: Archive, in_full: bool) -> None:
        """Read the sources again if a file has changed or a ticker's bar is due.

        With `in_full`, they are read in any case, and from their first bar.
        """
        files = self.files_state()
        if in_full or self._should_fetch() or files != self._files_read:
            self._load(archive, in_full)
            self._files_read = files
            self.is_reloaded = True
        elif (session := self.calendar.last_finished(self.clock.now(), AFTER_THE_CLOSE)) != self._flushed_for:
            self._flushed_for = session
            self.flush()

    def files_state(self) -> object:
        """Return a value that changes whenever a file of prices, members or series is added, removed or written."""
        return [state_of(source) for source in (*self._every_source(), *self._other_files) if isinstance(source, Path)]

    def store_state(self) -> object:
        """Return a value that changes whenever a ticker's bars are written to the price store."""
        return [_size_and_times(self._store.path_of(ticker)) for ticker in tickers_among(self._every_source())]

    def next_try(self) -> datetime:
        """Return when to ask the vendor again for bars that are missing, or NEVER if that can wait for the next row."""
        late = self._late_tickers()
        if self._has_temporary_failure() or (late and self.unanswered(sorted(late))):
            return self.clock.now()
        dormant_before = self.expected() - DORMANT
        return self._retry_at if any(each.times[-1] >= dormant_before for each in late.values()) else NEVER

    def flush(self) -> None:
        """Write the buffered intraday bars to the price store. A failure loses nothing, since the log has them too."""
        if self._buffer:
            try:
                self._buffer.flush()
            except InputError as error:
                log.warning("%s", error)

    def expected(self) -> Row:
        """Return the newest row that should have all its bars by now."""
        return self.timetable.last_complete(self.clock.now())

    def late(self, histories: Histories, row: Row) -> Histories:
        """Return the histories that end before `row`, although their symbol's market was open for that row."""
        return {
            symbol: history
            for symbol, history in histories.items()
            if history.times[-1] < row and self.timetable.trades_on(symbol, row)
        }

    def reasons(self) -> dict[str, str]:
        """Return, by symbol, any known reason for a missing bar: a failed read, or a stale copy from the store."""
        reasons = {symbol: str(error) for symbol, error in self.failures.items()}
        for symbol, history in self.histories.items():
            for finding in history.findings:
                if finding.kind == "stale":
                    reasons[symbol] = finding.message
        return reasons

    def unanswered(self, tickers: list[str]) -> list[str]:
        """Return the tickers that lack a bar only because their vendor failed to answer."""
        if self.config.feed is YAHOO:
            return unanswered(tickers, self._store, self.clock.now())
        if self.reasons().keys() >= set(self.tickers):
            return tickers
        return [ticker for ticker, error in self.failures.items() if is_temporary(error)]

    def _every_source(self) -> Iterable[Path | str]:
        """Return each source once: those that the config trades or watches, and those of symbols that it dropped."""
        dropped = sources_named(self.journal.dropped_sources(), self.config.log.parent)
        return dict.fromkeys([*self._sources, *dropped, *self.config.watch])

    def _read_timetable(self) -> Timetable:
        """Build the timetable: from the exchange's grid intraday, and otherwise from each ticker's stored listing."""
        if self.minutes:
            listing = Listing("EQUITY", self.calendar.zone.key, self.calendar.exchange, None, self.config.feed.delay)
            lag = listing.grid(self.minutes).lag if self.tickers or self.series.tickers else timedelta()
            return IntradayTimetable(Grid(self.calendar, self.minutes, lag))
        has_files = any(isinstance(source, Path) for source in self._sources)
        traded = self._store.listings(self.tickers)
        return DailyTimetable(self.calendar, traded, has_files, self._store.listings(self.series.tickers))

    def _should_fetch(self) -> bool:
        """Whether to ask the vendor now: once for each new row, and again after a pause while bars are missing.

        Intraday, a quiet stock often has no bar, so only a majority of late tickers is worth another request.
        """
        tickers = {*self.tickers, *self.series.tickers}
        if not tickers:
            return False
        if self.expected() != self._fetched_for:
            return True
        tolerated = len(tickers) // 2 if self.minutes else 0
        is_missing = self._has_temporary_failure() or len(self._late_tickers()) > tolerated
        return is_missing and self.clock.now() >= self._retry_at

    def _late_tickers(self) -> Histories:
        """Return the histories of the traded and watched tickers that lack the newest row that is due."""
        late = self.late(self.histories | self.series.watched, self.expected())
        return {ticker: late[ticker] for ticker in self.tickers + self.series.tickers if ticker in late}

    def _has_temporary_failure(self) -> bool:
        """Whether a traded or watched ticker has no bars at all, for a reason that another request can mend."""
        return any(map(is_temporary, (self.failures | self.series.watch_failures).values()))

    def _load(self, archive: Archive, in_full: bool) -> None:
        """Read every source, and set the time of the next retry. A ticker that is up to date costs no request."""
        now = self.clock.now()
        read = partial(self._read, now, in_full)
        self._limit_buffer(archive, in_full)
        if self.config.members:
            self.members = read_members(self.config.members, self.config.reading["date_order"])
        if not in_full:
            self._read(now, True, self._due_for_full_fetch(archive))
        histories, self.failures = read(self._sources)
        self.histories = self.series.take_watched(histories, read)
        self.origins = origins(archive, self._sources, self.histories, self.failures, self.config.log.parent)

        # A symbol that the config has dropped must be sold at a current price, and may be corrected for a while after.
        dropped = {symbol for symbol, origin in self.origins.items() if origin.dropped}
        held = dropped and dropped & self.journal.held_symbols()
        former = dropped - held
        if former and (seen := archive.bars):
            former &= self.journal.symbols_in_ledger("" if in_full else start_of_last_rows(seen, window_of(seen)))
        self.histories |= _only(held, read(self._sources_of(held)))
        self.former_histories = _only(former, read(self._sources_of(former)))
        self.tickers = tickers_among(self._sources + self._sources_of(held))

        self.timetable = self._read_timetable()
        if (row := self.timetable.last_complete(now)) != self._fetched_for:
            self._fetched_for = row
            self._retry_pause = FIRST_RETRY
        self._retry_at = self.clock.now() + self._retry_pause
        self._retry_pause = min(2 * self._retry_pause, SLOWEST_RETRY)

    def _read(self, now: datetime, in_full: bool, sources: Sources) -> Loaded:
        """Return the histories that these sources have at `now`, and the errors of those that could not be read."""
        if not sources:
            return Loaded({}, {})
        return load_histories(
            *sources,
            progress=lambda *_: self.on_progress(),
            now=now,
            session=self.session,
            sleep=self.clock.sleep,
            full=in_full and not self.minutes,  # A full fetch of intraday bars would ask for years of them.
            store=self._store,
            passing_over=self._other_files,
            **self.config.reading,
        )

    def _due_for_full_fetch(self, archive: Archive) -> Sources:
        """Return the tickers whose turn it is to be fetched from their first bar, with the first request for a new bar.

        An ordinary request asks for only the last few bars, and so would never show a revision of an older one.
        """
        seen = archive.bars
        if self.minutes or not seen or self.expected() in (self._fetched_for, newest_row(seen)):
            return []
        return [*self.tickers[len(seen) % FULL_FETCH_BARS :: FULL_FETCH_BARS]]

    def _sources_of(self, symbols: set[str]) -> Sources:
        """Return the files, folders and tickers that these symbols last came from."""
        return sources_named((self.origins[symbol].source for symbol in symbols), self.config.log.parent)

    def _limit_buffer(self, archive: Archive, in_full: bool) -> None:
        """Keep in memory only the intraday bars that are compared with the archive's, or all for a full comparison."""
        if self._buffer and in_full:
            self._buffer.forget()
        elif self._buffer and (seen := archive.bars):
            first_day = np.datetime64(start_of_last_rows(seen, 2 * window_of(seen) + NEAR), "D")
            for symbol in seen.symbols:
                self._buffer.keep_from(symbol, first_day)


def state_of(source: Path) -> object:
    """Return a value that changes whenever this file, or a file in this folder, is added, removed or written."""
    try:
        return [_size_and_times(Path(path)) for path in resolve(source)]
    except InputError:
        return None


def _size_and_times(file: Path) -> object:
    """Return a file's name, size and times, or None if it is missing.

    The time of the last change of status is included, because a copy can keep the size and the time of writing.
    """
    try:
        stat = file.stat()
    except OSError:
        return None
    return str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _only(symbols: set[str], loaded: Loaded) -> Histories:
    """Return the loaded histories of these symbols, without any others that came from the same file or folder."""
    return {symbol: history for symbol, history in loaded.histories.items() if symbol in symbols}

"""Where bars come from, when they are fit to trade on, and which open an order made now can have."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from bot.engine.market import DAYS_TO_DELISTING
from bot.paper.clock import Clock
from bot.paper.config import Config
from bot.paper.feed.ingest import ingest
from bot.paper.feed.interface import STALE, Update
from bot.paper.store.bars import time_of
from bot.paper.store.journal import Journal
from data.bars import Bars
from data.calendar import MARGIN
from data.history import History
from data.names import resolve
from data.quality.alignment import check_together
from data.sources import SAMPLE, load_histories, raise_for
from sinnbot_runtime.errors import InputError

DAY = timedelta(days=1)
FIRST_RETRY, SLOWEST_RETRY = timedelta(minutes=1), timedelta(minutes=30)


class SourceFeed:
    """The files and tickers of a config. A `patient` feed will be asked again soon, so it can wait for a bar."""

    is_replay = False

    def __init__(self, config: Config, journal: Journal, clock: Clock, patient: bool, session: Any = None) -> None:
        self._config, self._calendar, self._journal, self._clock = config, config.calendar, journal, clock
        self._patient, self._session = patient, session
        self._sources = config.sources or [SAMPLE]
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
        return [_state(source) for source in self._sources if isinstance(source, Path)]

    def next_bar_at(self) -> datetime:
        return self._calendar.close(self._calendar.next_session(self._expected())) + MARGIN

    def deliver(self, seen: Bars | None) -> Update:
        now, files = self._clock.now(), self.files_state()
        if self._should_fetch(seen) or files != self._files_read:
            self._histories, self._failures = load_histories(
                *self._sources, **self._config.reading, now=now, session=self._session, sleep=self._clock.sleep
            )
            self._files_read = files
        if not self._histories:
            raise_for(self._failures)
            return Update()
        fresh = self._finished()
        update = ingest(seen, fresh)
        if seen and update.new and self._is_mostly_missing(seen, fresh):
            update.new.clear()
            if not self.is_live:  # a live feed says so once its patience has run out
                update.problems["bars"] = f"Waiting: most symbols have no bar after {time_of(seen, -1)} yet."
        elif seen and self._should_wait(seen, fresh, update):
            update.new.clear()
        for symbol, history in self._histories.items():
            if history.times[-1] >= np.datetime64(now.date() + 2 * DAY):
                update.problems[f"symbol {symbol}"] = f"{symbol} has bars dated in the future, which must wait."
        return update

    def problems(self, bars: Bars) -> dict[str, str]:
        reasons = {symbol: str(error) for symbol, error in self._failures.items()}
        for symbol, history in self._histories.items():
            reasons.update((symbol, each.message) for each in history.findings if each.kind == "stale")
        all_failed = reasons.keys() >= self._histories.keys()
        if self._is_behind(bars) and (all_failed or not self._has_patience()):
            reason = next(iter(reasons.values()), "If the exchange was shut, add that date to `closed`.")
            return {"feed": f"There are no bars for {self._expected()}, so no new orders. {reason}"}
        missing, newest = np.isnan(bars.traded.close[-DAYS_TO_DELISTING:]), time_of(bars, -1)
        absent = (bars.symbols[j] for j in np.flatnonzero(missing[-1] & ~missing.all(axis=0)))
        return {f"symbol {symbol}": str(error) for symbol, error in self._failures.items()} | {
            f"symbol {symbol}": f"{symbol} has no bar for {newest}, so no new order. {reasons.get(symbol, '')}".strip()
            for symbol in absent
        }

    def frozen(self, bars: Bars) -> dict[str, str]:
        stale = np.isnan(bars.traded.close[-1]) | self._is_behind(bars)
        return {bars.symbols[j]: STALE for j in np.flatnonzero(stale)}

    def next_open(self) -> date | None:
        if not self.is_live:
            return None
        session = self._calendar.next_session(self._calendar.last_finished(self._clock.now(), timedelta(0)))
        return self._calendar.next_session(session) if self.has_opened(session) else session

    def has_opened(self, session: date) -> bool:
        return self._calendar.open(self._calendar.next_session(session - DAY)) <= self._clock.now()

    def _expected(self) -> date:
        """The newest session that should have a bar."""
        return self._calendar.last_finished(self._clock.now())

    def _is_behind(self, bars: Bars) -> bool:
        return self.is_live and bars.times[-1].date() < self._expected()

    def _has_patience(self) -> bool:
        patience = timedelta(minutes=self._config.patience_minutes)
        return self._clock.now() < self._calendar.close(self._expected()) + MARGIN + patience

    def _should_fetch(self, seen: Bars | None) -> bool:
        """Once for each session, and then ever more rarely for as long as its row is missing."""
        tickers = {source for source in self._sources if isinstance(source, str)}
        now, expected = self._clock.now(), self._expected()
        if not tickers or (seen and not self._is_behind(seen) and tickers <= {*seen.symbols, *self._failures}):
            return False
        if expected != self._fetched_for:
            self._fetched_for, self._pause = expected, FIRST_RETRY
        elif now < self._retry_at:
            return False
        self._retry_at, self._pause = now + self._pause, min(2 * self._pause, SLOWEST_RETRY)
        return True

    def _finished(self) -> dict[str, History]:
        """The histories without today's bar, if that is still forming."""
        check_together(self._histories)
        if any(history[-50:].intraday for history in self._histories.values()):
            if self.is_live:
                raise InputError("A live feed needs daily bars, and these are intraday.")
            return self._histories
        expected = self._expected()
        last = max(expected, self._calendar.date_at(self._clock.now()) - DAY)
        fresh = {symbol: known for symbol, history in self._histories.items() if (known := history.until(last))}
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
        moved_on = sum(history.times[-1] > closed for history in fresh.values())
        return 0 < 2 * moved_on < len(listed)

    def _should_wait(self, seen: Bars, fresh: dict[str, History], update: Update) -> bool:
        """For the rest of the next row: briefly after a close, or in old files for a symbol that was late before."""
        closed = seen.times.to_numpy()[-1]
        times = {time for history in update.new.values() for time in history.times[-2:] if time > closed}
        stragglers = [symbol for symbol, history in fresh.items() if history.times[-1] == closed]
        if len(times) != 1 or not stragglers:
            return False
        if self.is_live:
            return self._patient and self._has_patience()
        return any(np.isnan(each.was) for symbol in stragglers for each in update.revisions.get(symbol, ()))


def _state(source: Path) -> object:
    try:
        return [(path, (stat := Path(path).stat()).st_mtime_ns, stat.st_size) for path in resolve(source)]
    except (InputError, OSError):
        return None

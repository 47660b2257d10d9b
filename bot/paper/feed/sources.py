"""When the sources' bars are fit to trade on, and which open an order made now can have."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np

from bot.paper.clock import NEVER, Clock, stamp
from bot.paper.config.reading import Config
from bot.paper.feed.fetcher import Fetcher
from bot.paper.feed.ingest import how_to_settle, ingest
from bot.paper.feed.interface import STALE, Update
from bot.paper.feed.roster import Roster
from bot.paper.feed.statements import Statements, hearsay_of, with_former_symbols
from bot.paper.feed.timetable import Row, Timetable
from bot.paper.store.bars import Archive, Mask, time_of
from bot.paper.store.journal import Journal
from data.bars import Bars
from data.calendar import ONE_DAY
from data.history import History
from data.loading.histories import LeftOut, raise_for
from data.quality.alignment import line_up
from data.readers.vendors.grid import Grid
from data.sessions import TradingHours
from sinnbot_runtime.errors import InputError
from strategies.eligibility import listed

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
        self._config = config
        self._calendar = config.calendar
        self._journal = journal
        self._clock = clock
        self._patient = patient
        self.fetcher = Fetcher(config, journal, clock, session, on_progress)
        self._doubts: dict[str, str] = {}
        self._has_early_bars = False  # which only the clock keeps from being taken

    @property
    def is_live(self) -> bool:
        """Whether it follows the real clock. Unless the config says, files do from when they are first up to date."""
        return bool(self._journal.recall("live since") if self._config.live is None else self._config.live)

    @property
    def _timetable(self) -> Timetable:
        return self.fetcher.timetable

    def next_bar_at(self) -> datetime:
        return self._complete_after(self.fetcher.expected())

    def quiet_until(self, bars: Bars, since: datetime) -> datetime | None:
        """Return the time until which a tick would find nothing that one at `since` did not, unless a file changes."""
        if self._config.minutes or self._has_early_bars:
            return None
        if not self.is_live:
            return NEVER
        expected = self._timetable.last_complete(since)
        until = min(self._complete_after(expected), self.fetcher.next_try())
        if self._is_behind(bars) and since < self._end_of_patience(expected):
            return min(until, self._end_of_patience(expected))
        return until

    def newest_close(self, bars: Bars) -> str | None:
        """The time of the last intraday bar of the newest session that is over. None if the bars follow no clock.

        A session whose last bars never come is over once the patience for them has run out.
        """
        if not (self._config.minutes and bars.hours):
            return None
        grid = Grid(self._calendar, self._config.minutes)
        ended = self._calendar.last_finished(grid.end(bars.times[-1].to_pydatetime()), timedelta())
        sessions = ended, self._calendar.next_session(ended)
        close, following = (np.datetime64(grid.last_ended(self._calendar.close(each))) for each in sessions)
        has_begun = _newest(bars) > close
        return stamp(following if has_begun and self.is_live and not self._has_patience(following) else close)

    def deliver(self, archive: Archive) -> Update:
        now = self._clock.now()
        seen = archive.bars
        statements = self._journal.statements()
        self.fetcher.refresh(archive, any(each.kind == "source" and not applied for each, applied in statements))
        if not self.fetcher.histories:
            raise_for(self.fetcher.failures)
            return Update()
        fresh = self._finished()
        hours = self._hours_of(fresh, seen)
        if seen is None and self.fetcher.tickers and not self._can_open(fresh):
            return Update()
        update = self._ingest(archive, fresh, statements)
        update.hours = hours
        if seen and update.new and self._is_mostly_missing(seen, fresh):
            update.new.clear()
            if not self.is_live:  # a live feed says so once its patience has run out
                update.problems["bars"] = f"Waiting: most symbols have no bar after {time_of(seen, -1)} yet."
        elif seen and self._should_wait(seen, {**fresh, **self.fetcher.outside.watched}):
            update.new.clear()
        if not update.new:
            update.notes.clear()
        elif seen:
            update.notes += _screened_out(update, seen)
        self._doubts = update.doubts
        update.problems |= {f"symbol {symbol}": why for symbol, why in (self._costly(update) | update.doubts).items()}
        for symbol, history in self.fetcher.histories.items():
            if history.times[-1] >= np.datetime64(now.date() + 2 * ONE_DAY):
                update.problems[f"symbol {symbol}"] = f"{symbol} has bars dated in the future, which must wait."
        self._add_roster(archive, update, statements)
        self.fetcher.outside.add_to(update, archive, fresh)
        return update

    def problems(self, archive: Archive) -> dict[str, str]:
        bars = archive.bars
        assert bars
        outside = self.fetcher.outside.problems(bars, lambda symbol: self._timetable.trades_on(symbol, _newest(bars)))
        return self._problems_of_bars(bars) | outside

    def _problems_of_bars(self, bars: Bars) -> dict[str, str]:
        reasons = self.fetcher.reasons()
        all_failed = reasons.keys() >= self.fetcher.histories.keys()
        if self._is_behind(bars) and (all_failed or not self._has_patience(self._overdue(bars))):
            expected, advice = self.fetcher.expected(), "If the exchange was shut, add that date to `closed`."
            if bars.hours and bars.hours.local(np.array([expected]))[0].date() == bars.local_times[-1].date():
                advice = f"The last was that of {bars.label(-1)}."
            reason = next(iter(reasons.values()), advice)
            return {"feed": f"There are no bars for {self._name(expected, bars)}, so no new orders. {reason}"}
        absent = self._trading_on(_newest(bars), compress(bars.symbols, self._absent(bars)))
        newest = bars.label(-1)
        if outsiders := set(absent).intersection(compress(bars.symbols, ~bars.members[-1])):
            outsiders -= self._journal.held_symbols()
            absent = [symbol for symbol in absent if symbol not in outsiders]
        for symbol in set(absent) - self.fetcher.histories.keys() - self.fetcher.failures.keys():
            reasons[symbol] = "No source has it. If it was bought out or renamed, see: sinnbot paper correct --help"
        failed = {  # a dead file in a folder is no problem, unless it once had bars
            name: error
            for name, error in self.fetcher.failures.items()
            if name in bars.symbols or not isinstance(error, LeftOut)
        }
        return {f"symbol {symbol}": str(error) for symbol, error in failed.items()} | {
            f"symbol {symbol}": f"{symbol} has no bar for {newest}, so no new order. {reasons.get(symbol, '')}".strip()
            for symbol in absent
        }

    def frozen(self, bars: Bars) -> dict[str, str]:
        stale = _lacks_bars(bars, 1) | self._is_behind(bars)
        return {
            symbol: STALE for symbol, late in zip(bars.symbols, stale, strict=True) if late or symbol in self._doubts
        }

    def next_open(self, after: datetime) -> str | None:
        return stamp(self._timetable.next_to_open(after)) if self.is_live else None

    def has_opened(self, due: str) -> bool:
        return self._timetable.opens_at(np.datetime64(due)) <= self._clock.now()

    def _costly(self, update: Update) -> dict[str, str]:
        """Trading goes on after a jump that is never explained, but the books of its holders may be wrong."""
        return {
            symbol: f"{jump.message} The books take that for a real move. {how_to_settle(symbol)}"
            for symbol, jump in update.jumps.items()
            if jump.time is not None and self._journal.was_held(symbol, stamp(jump.time))
        }

    def _is_behind(self, bars: Bars) -> bool:
        return self.is_live and bool(_newest(bars) < self.fetcher.expected())

    def _overdue(self, bars: Bars) -> Row:
        """Return the row from which patience counts. Intraday, that is the first missing row and not the newest."""
        return self._timetable.next_row(_newest(bars)) if self._config.minutes else self.fetcher.expected()

    def _complete_after(self, row: Row) -> datetime:
        """Return when the row after this one is complete."""
        return self._timetable.complete_at(self._timetable.next_row(row))

    def _has_patience(self, row: Row) -> bool:
        return self._clock.now() < self._end_of_patience(row)

    def _end_of_patience(self, row: Row) -> datetime:
        return self._timetable.complete_at(row) + timedelta(minutes=self._config.patience_minutes)

    def _awaits_stragglers(self) -> bool:
        """Intraday, a quiet stock often has no bar, and one that is only late comes as a correction."""
        return self._patient and not self._config.minutes and self._has_patience(self.fetcher.expected())

    def _absent(self, bars: Bars) -> Mask:
        """For each listed symbol, whether it lacks the newest bar, or intraday every bar of the last LONGEST_LULL."""
        rows = math.ceil(LONGEST_LULL / self._config.minutes) if self._config.minutes else 1
        absent = _lacks_bars(bars, rows)
        return absent & listed(bars)[-1] if absent.any() else absent

    def _trading_on(self, row: Row, symbols: Iterable[str]) -> list[str]:
        """Return the symbols whose market is open for this row. Files alone may have bars on any day."""
        return [symbol for symbol in symbols if not self.fetcher.tickers or self._timetable.trades_on(symbol, row)]

    def _name(self, row: Row, bars: Bars) -> str:
        return bars.hours.label(row) if bars.hours else stamp(row)

    def _ingest(self, archive: Archive, fresh: dict[str, History], statements: Statements) -> Update:
        """A symbol that is gone from the sources is only corrected: it gets no new bars."""

        def is_next(before: np.datetime64, after: np.datetime64) -> bool:
            row = after if self._config.minutes else after.astype("datetime64[D]")
            return bool(row <= self._timetable.next_row(before))

        former = line_up(self.fetcher.former_histories, self._config.reading["dated_at"])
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
            for symbol, origin in self.fetcher.origins.items()
            if symbol.upper() in symbols
        }
        update.origins = {symbol: each for symbol, each in wanted.items() if each != archive.origins.get(symbol)}
        roster = Roster(self.fetcher.members, {symbol for symbol, origin in wanted.items() if origin.dropped})
        if update.new or (seen and (roster.at(seen.times[-1:], seen.symbols) != seen.members[-1:]).any()):
            update.members = roster

    def _can_open(self, fresh: dict[str, History]) -> bool:
        """An account spends its cash on the symbols of its first row, so that row waits for all that may yet come."""
        late = self.fetcher.late(fresh, max(history.times[-1] for history in fresh.values()))
        lacking = [ticker for ticker in self.fetcher.tickers if ticker in late or ticker not in fresh]
        awaited = self.fetcher.unanswered()
        if not awaited and 2 * len(lacking) >= len({*fresh, *self.fetcher.tickers}):
            awaited = lacking
        if awaited:
            names = ", ".join(awaited[:10]) + (", ..." if len(awaited) > 10 else "")
            reason = self.fetcher.reasons().get(awaited[0], "")
            advice = f"No account opens until there are bars for {names}; take any that is gone out of `sources`."
            raise InputError(f"{advice} {reason}".strip())
        return not (late and self._awaits_stragglers())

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
        if seen and (minutes or (seen.hours and self.fetcher.tickers)) and hours != seen.hours:
            raise InputError("The log began with another interval or exchange. Use a new config and log for this one.")
        return hours

    def _finished(self) -> dict[str, History]:
        """The histories without today's bar, if that is still forming."""
        histories = line_up(self.fetcher.histories, self._config.reading["dated_at"])
        if not self._config.minutes and any(history[-50:].intraday for history in histories.values()):
            if self.is_live:
                raise InputError('These bars are intraday, so a live feed needs their length, such as interval = "5m".')
            return dict(histories)
        last = expected = self.fetcher.expected()
        if not (self.fetcher.tickers or self._config.minutes):  # files may have bars on days that are no session
            last = max(expected, np.datetime64(self._calendar.date_at(self._clock.now()) - ONE_DAY))
        fresh = {symbol: known for symbol, history in histories.items() if (known := history.until(last))}
        self._has_early_bars = any(history.times[-1] > last for history in histories.values())
        if not fresh:
            raise InputError(f"There are no finished bars: all are dated after {stamp(last)}.")
        if self._config.live is None and max(each.times[-1] for each in fresh.values()) >= expected:
            self._journal.remember("live since", stamp(expected))
        return fresh

    def _is_mostly_missing(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """Whether few symbols have new bars, as after a broken download. Taking them would shut out the rest."""
        current = self._trading_on(self.fetcher.expected(), compress(seen.symbols, ~_lacks_bars(seen, 1)))
        awaited = [symbol for symbol in current if symbol in fresh or symbol in self.fetcher.failures]
        closed = _newest(seen)
        moved_on = sum(history.times[-1] > closed for history in fresh.values())
        return 0 < 2 * moved_on < len(awaited)

    def _should_wait(self, seen: Bars, fresh: dict[str, History]) -> bool:
        """Whether to wait, just after a close, for the rest of the next row. A still later bar is a correction."""
        if not (self.is_live and self._awaits_stragglers()):
            return False
        closed = _newest(seen)
        return any(fresh[symbol].times[-1] >= closed for symbol in self.fetcher.late(fresh, self.fetcher.expected()))


def _newest(bars: Bars) -> Row:
    newest: Row = bars.times.to_numpy()[-1]
    return newest


def _lacks_bars(bars: Bars, rows: int) -> Mask:
    """For each symbol, whether it has none on the last rows."""
    return np.asarray(np.isnan(bars.traded.rows(slice(-rows, None)).close).all(axis=0))


def _screened_out(update: Update, seen: Bars) -> list[str]:
    """What was kept out of the new bars when they were read."""
    closed = _newest(seen)
    return [
        finding.message
        for history in update.new.values()
        for finding in history.findings
        if finding.kind.startswith(("impossible", "moved")) and finding.time is not None and finding.time > closed
    ]

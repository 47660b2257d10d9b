"""The daemon's feed decides when the sources' bars are fit to trade on, and which open a new order can have."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import compress

import numpy as np

from bot.paper.clock import NEVER, stamp
from bot.paper.feed.fetcher import Fetcher
from bot.paper.feed.ingest import IngestContext, how_to_settle, ingest
from bot.paper.feed.interface import STALE, Histories, Problems, Update
from bot.paper.feed.overrides import AdjustmentHistory, overrides_by_symbol, with_former_symbols
from bot.paper.feed.roster import Roster
from bot.paper.feed.timetable import Row, newest_row
from bot.paper.store.bars import Archive, Mask, time_of
from data.bars import Bars
from data.calendar import ONE_DAY
from data.loading.histories import LeftOut, raise_for
from data.quality.alignment import line_up
from data.readers.vendors.grid import Grid
from data.sessions import TradingHours
from sinnbot_runtime.errors import InputError
from strategies.eligibility import listed

LONGEST_GAP = 390  # Intraday, a symbol is reported after this many minutes of trading without a bar.
NO_SOURCE = "No source has it. If it was bought out or renamed, see: sinnbot paper correct --help"


@dataclass
class SourceFeed(Fetcher):
    """The `Feed` of a config's files and tickers. It judges the copies that it has fetched."""

    is_daemon: bool  # A daemon asks again soon, so its feed can wait for a late bar. `paper once` cannot.
    is_replay = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._doubts: dict[str, str] = {}  # of the last update
        self._has_unfinished_bars = False  # whether a source has bars that the clock alone keeps from being taken

    @property
    def is_live(self) -> bool:
        """Whether the feed follows the real clock. Unless the config says, files do once they have been up to date."""
        return bool(self.journal.recall("live since") if self.config.live is None else self.config.live)

    def next_bar_at(self, now: datetime) -> datetime:
        """Return the first time after `now` at which another row should have all its bars."""
        return self.timetable.complete_at(self.timetable.next_row(self.timetable.last_complete(now)))

    def quiet_until(self, bars: Bars, since: datetime) -> datetime:
        """Return the time until which a tick would find nothing that one at `since` did not, unless a file changes."""
        if self.minutes or self._has_unfinished_bars:
            return since
        if not self.is_live:
            return NEVER
        until = min(self.next_bar_at(since), self.next_try())
        end_of_patience = self._end_of_patience(self.timetable.last_complete(since))
        if self._is_behind(bars) and since < end_of_patience:
            return min(until, end_of_patience)
        return until

    def newest_close(self, bars: Bars) -> str | None:
        """Return the time of the last intraday bar of the newest session that is over, for the daily summary.

        A session whose last bars never come is over once the patience for them has run out. The result is None if
        the bars are not intraday, or follow no exchange's clock.
        """
        if not (self.minutes and bars.hours):
            return None
        grid = Grid(self.calendar, self.minutes)
        ended = self.calendar.last_finished(grid.end(bars.times[-1].to_pydatetime()), timedelta())
        sessions = ended, self.calendar.next_session(ended)
        close, next_close = (np.datetime64(grid.last_ended(self.calendar.close(each))) for each in sessions)
        has_next_begun = newest_row(bars) > close
        return stamp(next_close if has_next_begun and self.is_live and not self._has_patience(next_close) else close)

    def deliver(self, archive: Archive) -> Update:
        """Read the sources, and return their finished bars that the archive lacks, with any corrections.

        New bars are held back while too many symbols lack them, or while a late symbol is still worth waiting for.
        """
        seen = archive.bars
        adjustments = self.journal.adjustments()
        self.refresh(archive, any(each.kind == "source" and not applied for each, applied in adjustments))
        if not self.histories:
            raise_for(self.failures)
            return Update()
        fresh = self._finished_bars()
        hours = self._checked_hours(fresh, seen)
        if seen is None and self.tickers and not self._can_open_accounts(fresh):
            return Update()
        update = self._ingest(archive, fresh, adjustments)
        update.hours = hours
        if seen and update.new:
            self._screen_new_bars(update, seen, fresh)
        if not update.new:
            update.notes.clear()
        self._doubts = update.doubts
        self._add_problems(update)
        self._add_roster(archive, update, adjustments)
        self.series.add_to(update, archive, fresh)
        return update

    def problems(self, archive: Archive) -> Problems:
        """Return what is wrong with the newest row: the whole feed or some symbols are late, or a series is stale."""
        bars = archive.bars
        assert bars
        return (self._outage(bars) or self._missing_symbols(bars)) | self.series.problems(bars, self.timetable)

    def frozen(self, bars: Bars) -> dict[str, str]:
        """Return the symbols that get no order, because their newest bar is missing, out of date or in doubt."""
        stale = _lacks_bars(bars, 1) | self._is_behind(bars)
        return dict.fromkeys([*compress(bars.symbols, stale), *self._doubts.keys() & bars.symbols], STALE)

    def next_open(self, after: datetime) -> str | None:
        """Return the time of the first bar that opens after `after`, or None if the feed follows no clock."""
        return stamp(self.timetable.next_to_open(after)) if self.is_live else None

    def has_opened(self, due: str) -> bool:
        """Whether the bar with the time `due` has begun."""
        return self.timetable.opens_at(np.datetime64(due)) <= self.clock.now()

    def _outage(self, bars: Bars) -> Problems:
        """Return the feed's problem if a whole row is missing, and either every source failed or patience is over."""
        if not self._is_behind(bars):
            return {}
        reasons = self.reasons()
        expected = self.expected()
        # Intraday, rows fall due faster than patience runs out, so it counts from the first row that is missing.
        overdue = self.timetable.next_row(newest_row(bars)) if self.minutes else expected
        if self.histories.keys() - reasons.keys() and self._has_patience(overdue):
            return {}
        advice = "If the exchange was shut, add that date to `closed`."
        if bars.hours and bars.hours.local(np.array([expected]))[0].date() == bars.local_times[-1].date():
            advice = f"The last was that of {bars.label(-1)}."
        when = bars.hours.label(expected) if bars.hours else stamp(expected)
        return {"feed": f"There are no bars for {when}, so no new orders. {next(iter(reasons.values()), advice)}"}

    def _missing_symbols(self, bars: Bars) -> Problems:
        """Return a problem for each symbol that could not be read, and each member or holding that lacks its bar."""
        problems = {
            f"symbol {name}": str(error)
            for name, error in self.failures.items()
            if name in bars.symbols or not isinstance(error, LeftOut)  # A dead file that never gave a bar is ignored.
        }
        is_absent = _lacks_bars(bars, math.ceil(LONGEST_GAP / self.minutes) if self.minutes else 1)
        if not is_absent.any():
            return problems
        reasons = self.reasons()
        is_needed = bars.members[-1] | np.isin(bars.symbols, list(self.journal.held_symbols()))
        for symbol in self._trading_on(newest_row(bars), bars, is_absent & is_needed & listed(bars)[-1]):
            reason = reasons.get(symbol, "" if symbol in self.histories else NO_SOURCE)
            text = f"{symbol} has no bar for {bars.label(-1)}, so no new order. {reason}"
            problems[f"symbol {symbol}"] = text.strip()
        return problems

    def _add_problems(self, update: Update) -> None:
        """Add a problem to the update for each symbol with a doubtful price or with bars dated in the future.

        Trading goes on after a jump that is never explained, so that is a problem only if an account held the symbol.
        """
        texts = {
            symbol: f"{jump.message} The books take that for a real move. {how_to_settle(symbol)}"
            for symbol, jump in update.jumps.items()
            if jump.time is not None and self.journal.was_held(symbol, stamp(jump.time))
        }
        texts |= update.doubts
        future = np.datetime64(self.clock.now().date() + 2 * ONE_DAY)
        for symbol, history in self.histories.items():
            if history.times[-1] >= future:
                texts[symbol] = f"{symbol} has bars dated in the future, which must wait."
        update.problems |= {f"symbol {symbol}": text for symbol, text in texts.items()}

    def _is_behind(self, bars: Bars) -> bool:
        """Whether the feed is live, and the bars lack a row that should be complete by now."""
        return self.is_live and bool(newest_row(bars) < self.expected())

    def _has_patience(self, row: Row) -> bool:
        """Whether the missing bars of this row are still being waited for."""
        return self.clock.now() < self._end_of_patience(row)

    def _end_of_patience(self, row: Row) -> datetime:
        """Return when to stop waiting for a row's missing bars, which is `patience_minutes` after they were due."""
        return self.timetable.complete_at(row) + timedelta(minutes=self.config.patience_minutes)

    def _waits_for_late_symbols(self) -> bool:
        """Whether to hold back the newest row for a few late symbols, as a daemon does for a while on daily bars.

        Intraday it never waits, because a quiet stock often has no bar. A bar that is only late is a correction.
        """
        return self.is_daemon and not self.minutes and self._has_patience(self.expected())

    def _trading_on(self, row: Row, bars: Bars, among: Mask) -> list[str]:
        """Return the symbols in the mask `among` whose market is open for `row`. Files alone may trade on any day."""
        return [
            each for each in compress(bars.symbols, among) if not self.tickers or self.timetable.trades_on(each, row)
        ]

    def _ingest(self, archive: Archive, fresh: Histories, adjustments: AdjustmentHistory) -> Update:
        """Compare the copies with the archive. A symbol that has left the sources is corrected, but gets no new bar."""

        def is_next(before: Row, after: Row) -> bool:
            """Whether the timetable has no row between two bars."""
            row = after if self.minutes else after.astype("datetime64[D]")
            return bool(row <= self.timetable.next_row(before))

        former = line_up(self.former_histories, self.config.reading["dated_at"])
        copies = with_former_symbols(fresh, dict(former), archive.bars, adjustments) if archive.bars else fresh
        overrides = overrides_by_symbol(adjustments, copies)
        context = IngestContext(is_next, self.is_live, overrides, self.is_reloaded, self.journal.is_harmless)
        update = ingest(archive, copies, context)
        self.journal.mark_harmless(update.harmless.values())
        self.is_reloaded = bool(update.corrected or update.doubts)
        for symbol in copies.keys() - fresh.keys():
            update.new.pop(symbol, None)
            update.doubts.pop(symbol, None)
        return update

    def _screen_new_bars(self, update: Update, seen: Bars, fresh: Histories) -> None:
        """Take the new bars out of the update if they must wait, or else add notes on what the reader mended in them.

        They wait if most symbols lack them, as after a broken download, because taking them would shut out the rest.
        Just after a close they also wait for any symbol that had the bar before.
        """
        newest = newest_row(seen)
        expected = self.expected()
        current = self._trading_on(expected, seen, ~_lacks_bars(seen, 1))
        awaited = sum(symbol in fresh or symbol in self.failures for symbol in current)
        arrived = sum(history.times[-1] > newest for history in fresh.values())
        if 0 < 2 * arrived < awaited:
            update.new.clear()
            if not self.is_live:  # A live feed reports this as an outage, once its patience has run out.
                update.problems["bars"] = f"Waiting: most symbols have no bar after {time_of(seen, -1)} yet."
        elif self.is_live and self._waits_for_late_symbols():
            late = self.late(fresh | self.series.watched, expected)
            if any(history.times[-1] >= newest for history in late.values()):
                update.new.clear()
        update.notes += [
            finding.message
            for history in update.new.values()
            for finding in history.findings
            if finding.kind.startswith(("impossible", "moved")) and finding.time is not None and finding.time > newest
        ]

    def _add_roster(self, archive: Archive, update: Update, adjustments: AdjustmentHistory) -> None:
        """Add to the update the symbols to trade from now on, and the uses of `paper correct` that it applies.

        A symbol that was bought out or renamed is dropped. A rename waits until the new symbol has bars.
        """
        seen = archive.bars
        ended: set[str | None] = set()
        symbols = {symbol.upper(): symbol for symbol in (*(seen.symbols if seen else ()), *update.new)}
        for adjustment, applied in adjustments:
            if adjustment.new_symbol:
                new_symbol = symbols.get(adjustment.new_symbol.upper())
                if not new_symbol:
                    waiting = f"It is to become {adjustment.new_symbol}, which has no bars. Add that to `sources`."
                    update.problems[f"symbol {adjustment.symbol}"] = waiting
                    continue
                adjustment = adjustment._replace(new_symbol=new_symbol)
                ended.discard(new_symbol)
            if adjustment.kind in ("buyout", "rename"):
                ended.add(adjustment.symbol)
            if not applied:
                update.applied.append(adjustment)
        origins = {
            symbol: origin._replace(dropped=origin.dropped or symbol in ended)
            for symbol, origin in self.origins.items()
            if symbol.upper() in symbols
        }
        update.origins = dict(origins.items() - archive.origins.items())
        roster = Roster(self.members, {symbol for symbol, origin in origins.items() if origin.dropped})
        if update.new or (seen and (roster.at(seen.times[-1:], seen.symbols) != seen.members[-1:]).any()):
            update.members = roster

    def _can_open_accounts(self, fresh: Histories) -> bool:
        """Whether the very first bars can be taken. It raises if the vendor failed, or if half the tickers lack a bar.

        An account spends its cash on the symbols of its first row, so that row waits for all that may yet come.
        """
        late = self.late(fresh, max(history.times[-1] for history in fresh.values()))
        lacking = [ticker for ticker in self.tickers if ticker in late or ticker not in fresh]
        awaited = self.unanswered(self.tickers)
        if not awaited and 2 * len(lacking) >= len({*fresh, *self.tickers}):
            awaited = lacking
        if awaited:
            names = ", ".join(awaited[:10]) + (", ..." if len(awaited) > 10 else "")
            advice = f"No account opens until there are bars for {names}; take any that is gone out of `sources`."
            raise InputError(f"{advice} {self.reasons().get(awaited[0], '')}".strip())
        return not (late and self._waits_for_late_symbols())

    def _checked_hours(self, fresh: Histories, seen: Bars | None) -> TradingHours | None:
        """Return the trading hours of intraday bars, and refuse any that differ from the config's or the log's."""
        hours = TradingHours.of(fresh.values())
        minutes = self.minutes
        if minutes:
            for symbol, history in fresh.items():
                if (exchange := history.provenance.exchange) != self.calendar.exchange:
                    where = f"follows {exchange}" if exchange else "has no intraday bars"
                    raise InputError(
                        f"{symbol} {where}, but the config has {minutes}m bars of {self.calendar.exchange}."
                    )
            if hours and hours.minutes != minutes:
                raise InputError(f"interval is {minutes}m, but the files have bars of {hours.minutes:g} minutes.")
        if seen and (minutes or (seen.hours and self.tickers)) and hours != seen.hours:
            raise InputError("The log began with another interval or exchange. Use a new config and log for this one.")
        return hours

    def _finished_bars(self) -> Histories:
        """Return the fetched histories without the bars that are still forming.

        The first time that they are up to date, the log records that the feed is live, unless the config sets `live`.
        """
        histories = line_up(self.histories, self.config.reading["dated_at"])
        if not self.minutes and any(history[-50:].intraday for history in histories.values()):
            if self.is_live:
                raise InputError('These bars are intraday, so a live feed needs their length, such as interval = "5m".')
            return dict(histories)
        last = expected = self.expected()
        if not (self.tickers or self.minutes):  # Files may have bars on days that are no session.
            last = max(expected, np.datetime64(self.calendar.date_at(self.clock.now()) - ONE_DAY))
        fresh = {symbol: finished for symbol, history in histories.items() if (finished := history.until(last))}
        self._has_unfinished_bars = any(history.times[-1] > last for history in histories.values())
        if not fresh:
            raise InputError(f"There are no finished bars: all are dated after {stamp(last)}.")
        if self.config.live is None and any(history.times[-1] >= expected for history in fresh.values()):
            self.journal.remember("live since", stamp(expected))
        return fresh


def _lacks_bars(bars: Bars, rows: int) -> Mask:
    """Return, for each symbol, whether it has no bar on any of the last `rows` rows."""
    return np.asarray(np.isnan(bars.traded.close[-rows:]).all(axis=0))

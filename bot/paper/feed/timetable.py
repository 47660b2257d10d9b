"""A timetable says when each row of a feed's bars opens and is complete, for all of its sources together.

A row is named by its time in the trade log: a date, or the start of an intraday bar in UTC.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from data.bars import Bars
from data.calendar import MARGIN, ONE_DAY, Calendar, first_day
from data.readers.vendors.grid import Grid
from data.readers.vendors.listing import Listing

Row = np.datetime64


@dataclass(frozen=True)
class IntradayTimetable:
    """The timetable of intraday bars, where all symbols share one exchange's grid."""

    grid: Grid

    def trades_on(self, symbol: str, row: Row) -> bool:
        """Return True, since intraday every symbol's market is open for every row."""
        return True

    def next_row(self, row: Row) -> Row:
        """Return the row that follows this one, which after a session's last bar is in the next session."""
        return self.next_to_open(self.opens_at(row))

    def opens_at(self, row: Row) -> datetime:
        """Return the moment at which the row's bar begins."""
        return _start(row).replace(tzinfo=UTC)

    def complete_at(self, row: Row) -> datetime:
        """Return when the row's bars are final, after any delay of the feed."""
        return self.grid.final_at(_start(row))

    def last_complete(self, now: datetime) -> Row:
        """Return the newest row whose bars are final at `now`."""
        return Row(self.grid.last_final(now))

    def next_to_open(self, now: datetime) -> Row:
        """Return the first row that has not begun at `now`."""
        return Row(self.grid.first_after(now))


class DailyTimetable:
    """The timetable of daily bars. Files follow the config's `calendar`, and each ticker follows its own listing."""

    def __init__(
        self, calendar: Calendar, listings: Mapping[str, Listing], has_files: bool, watched: Mapping[str, Listing]
    ) -> None:
        self._calendar = calendar
        traded = set(listings.values())
        self._uses_calendar = has_files or not listings
        # The leaders' sessions make the rows. A coin or a fund beside stocks adds no row: its bars come with theirs.
        self._leaders = {each for each in traded if each.is_exchange_traded}
        if not self._leaders and not has_files:
            self._leaders = {each for each in traded if not each.is_round_the_clock} or traded
        # A coin's day opens hours before the stocks' does, and no order may get an open that has passed.
        self._openers = self._leaders | {each for each in traded if each.is_round_the_clock}
        # A watched ticker is waited for, but makes no row.
        self._by_ticker = {**watched, **listings}
        self._listings = traded | set(watched.values())

    def trades_on(self, symbol: str, row: Row) -> bool:
        """Whether the symbol's own market is open for this row."""
        listing = self._by_ticker.get(symbol)
        return (listing.calendar if listing else self._calendar).is_session(_start(row).date())

    def next_row(self, row: Row) -> Row:
        """Return the first row after this time, which need not be a row's."""
        return Row(first_day(_start(row).date() + ONE_DAY, ONE_DAY, self._is_session))

    def opens_at(self, row: Row) -> datetime:
        """Return the earliest open from this row on. An order made after that open would be back-dated."""
        session = first_day(_start(row).date(), ONE_DAY, self._is_session)
        opens = [each.opens_at(session) for each in self._openers if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            opens.append(self._calendar.open(session))
        return min(opens)

    def complete_at(self, row: Row) -> datetime:
        """Return when the last of the row's bars is due."""
        session = _start(row).date()
        times = [each.due_at(session) for each in self._listings if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            times.append(self._calendar.close(session) + MARGIN)
        return max(times)

    def last_complete(self, now: datetime) -> Row:
        """Return the newest row whose bars are all due at `now`."""

        def is_complete(day: date) -> bool:
            return self._is_session(day) and self.complete_at(Row(day)) <= now

        tomorrow = now.date() + ONE_DAY  # some zones are a day ahead
        return Row(first_day(tomorrow, -ONE_DAY, is_complete))

    def next_to_open(self, now: datetime) -> Row:
        """Return the first row for which no market has opened at `now`."""
        row = self.next_row(self.last_complete(now))
        while self.opens_at(row) <= now:
            row = self.next_row(row)
        return row

    def _is_session(self, day: date) -> bool:
        """Whether the feed has a row on this day, because the calendar or a leading ticker's market is open."""
        if day in self._calendar.closed:
            return False
        return self._is_calendar_session(day) or any(each.calendar.is_session(day) for each in self._leaders)

    def _is_calendar_session(self, day: date) -> bool:
        """Whether some source follows the config's calendar, and that has a session on this day."""
        return self._uses_calendar and self._calendar.is_session(day)


Timetable = DailyTimetable | IntradayTimetable


def newest_row(bars: Bars) -> Row:
    """Return the time of the last row of the bars."""
    return Row(bars.times.values[-1])


def _start(row: Row) -> datetime:
    """Return a row's time as a datetime without a zone."""
    start: datetime = row.astype("datetime64[us]").item()
    return start

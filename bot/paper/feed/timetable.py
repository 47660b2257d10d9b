"""The rows of all of a feed's sources together: when each is complete, and which open comes next.

A row is named by its time in the log: a date, or the start of an intraday bar in UTC.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from data.calendar import MARGIN, ONE_DAY, Calendar, first_day
from data.readers.vendors.grid import Grid
from data.readers.vendors.listing import Listing

Row = np.datetime64


@dataclass(frozen=True)
class IntradayTimetable:
    """All symbols share one exchange's grid. The methods mean what those of `DailyTimetable` do."""

    grid: Grid

    def trades_on(self, symbol: str, row: Row) -> bool:
        return True

    def next_row(self, row: Row) -> Row:
        return self.next_to_open(self.opens_at(row))

    def opens_at(self, row: Row) -> datetime:
        return _start(row).replace(tzinfo=UTC)

    def complete_at(self, row: Row) -> datetime:
        return self.grid.final_at(_start(row))

    def last_complete(self, now: datetime) -> Row:
        return np.datetime64(self.grid.last_final(now))

    def next_to_open(self, now: datetime) -> Row:
        return np.datetime64(self.grid.first_after(now))


class DailyTimetable:
    """Files follow the config's `calendar`, and each ticker its own listing."""

    def __init__(
        self, calendar: Calendar, listings: Mapping[str, Listing], has_files: bool, watched: Mapping[str, Listing]
    ) -> None:
        self._calendar = calendar
        traded = set(listings.values())
        self._uses_calendar = has_files or not listings
        # A coin or a fund beside stocks adds no session of its own: its bars come with theirs.
        self._leaders = {each for each in traded if each.is_exchange_traded}
        if not self._leaders and not has_files:
            self._leaders = {each for each in traded if not each.is_round_the_clock} or traded
        # But a coin's day opens hours before theirs, and no order may get an open that has passed.
        self._openers = self._leaders | {each for each in traded if each.is_round_the_clock}
        # A watched ticker is waited for, but leads nothing.
        self._by_ticker = {**watched, **listings}
        self._listings = traded | set(watched.values())

    def trades_on(self, symbol: str, row: Row) -> bool:
        """Whether the symbol's own market is open for this row."""
        listing = self._by_ticker.get(symbol)
        return (listing.calendar if listing else self._calendar).is_session(_start(row).date())

    def next_row(self, row: Row) -> Row:
        """Return the first row after this time, which need not be a row's."""
        return np.datetime64(first_day(_start(row).date() + ONE_DAY, ONE_DAY, self._is_session))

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
        def is_complete(day: date) -> bool:
            return self._is_session(day) and self.complete_at(np.datetime64(day)) <= now

        tomorrow = now.date() + ONE_DAY  # some zones are a day ahead
        return np.datetime64(first_day(tomorrow, -ONE_DAY, is_complete))

    def next_to_open(self, now: datetime) -> Row:
        row = self.next_row(self.last_complete(now))
        while self.opens_at(row) <= now:
            row = self.next_row(row)
        return row

    def _is_session(self, day: date) -> bool:
        if day in self._calendar.closed:
            return False
        return self._is_calendar_session(day) or any(each.calendar.is_session(day) for each in self._leaders)

    def _is_calendar_session(self, day: date) -> bool:
        return self._uses_calendar and self._calendar.is_session(day)


Timetable = DailyTimetable | IntradayTimetable


def _start(row: Row) -> datetime:
    start: datetime = row.astype("datetime64[us]").item()
    return start

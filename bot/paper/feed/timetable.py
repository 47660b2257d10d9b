"""The rows of all of a feed's sources together: when each is complete, and which open comes next.

A row is named by its time in the log: a date, or the start of an intraday bar in UTC.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Protocol

import numpy as np

from data.calendar import MARGIN, Calendar
from data.vendors.grid import Grid
from data.vendors.listing import Listing

DAY = timedelta(days=1)


Row = np.datetime64


class Timetable(Protocol):
    def trades_on(self, symbol: str, row: Row) -> bool:
        """Whether the symbol's own market is open for it."""

    def next_row(self, row: Row) -> Row:
        """The first after this time, which need not be a row's."""

    def opens_at(self, row: Row) -> datetime:
        """The earliest open from this time on. An order made after it would be back-dated."""

    def complete_at(self, row: Row) -> datetime:
        """When the last of its bars is due."""

    def last_complete(self, now: datetime) -> Row: ...

    def next_to_open(self, now: datetime) -> Row: ...


@dataclass(frozen=True)
class IntradayTimetable:
    """All symbols share one exchange's grid."""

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
        self._calendar, self._by_ticker = calendar, listings
        self._listings = set(listings.values())
        self._uses_calendar = has_files or not listings
        # A coin or a fund beside stocks adds no session of its own: its bars come with theirs.
        self._leaders = {each for each in self._listings if each.is_exchange_traded}
        if not self._leaders and not has_files:
            self._leaders = {each for each in self._listings if not each.is_round_the_clock} or self._listings
        # But a coin's day opens hours before theirs, and no order may get an open that has passed.
        self._openers = self._leaders | {each for each in self._listings if each.is_round_the_clock}
        # A watched ticker is waited for, but leads nothing.
        self._by_ticker, self._listings = {**watched, **listings}, self._listings | set(watched.values())

    def trades_on(self, symbol: str, row: Row) -> bool:
        listing = self._by_ticker.get(symbol)
        return (listing.calendar if listing else self._calendar).is_session(_start(row).date())

    def next_row(self, row: Row) -> Row:
        return np.datetime64(self._step(_start(row).date(), DAY))

    def opens_at(self, row: Row) -> datetime:
        session = self._step(_start(row).date() - DAY, DAY)
        opens = [each.opens_at(session) for each in self._openers if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            opens.append(self._calendar.open(session))
        return min(opens)

    def complete_at(self, row: Row) -> datetime:
        session = _start(row).date()
        times = [each.due_at(session) for each in self._listings if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            times.append(self._calendar.close(session) + MARGIN)
        return max(times)

    def last_complete(self, now: datetime) -> Row:
        session = self._step(now.date() + 2 * DAY, -DAY)  # some zones are a day ahead
        while self.complete_at(np.datetime64(session)) > now:
            session = self._step(session, -DAY)
        return np.datetime64(session)

    def next_to_open(self, now: datetime) -> Row:
        row = self.next_row(self.last_complete(now))
        while self.opens_at(row) <= now:
            row = self.next_row(row)
        return row

    def _step(self, day: date, step: timedelta) -> date:
        day += step
        while not self._is_session(day):
            day += step
        return day

    def _is_session(self, day: date) -> bool:
        if day in self._calendar.closed:
            return False
        return self._is_calendar_session(day) or any(each.calendar.is_session(day) for each in self._leaders)

    def _is_calendar_session(self, day: date) -> bool:
        return self._uses_calendar and self._calendar.is_session(day)


def _start(row: Row) -> datetime:
    start: datetime = row.astype("datetime64[us]").item()
    return start

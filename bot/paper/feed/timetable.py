"""The sessions of all of a feed's sources together: when a row is complete, and which open comes next."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta

from data.calendar import MARGIN, Calendar
from data.vendors.listing import Listing

DAY = timedelta(days=1)


class Timetable:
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
        # A watched ticker is waited for, but leads nothing.
        self._by_ticker, self._listings = {**watched, **listings}, self._listings | set(watched.values())

    def trades_on(self, symbol: str, day: date) -> bool:
        """Whether the symbol's own market has a session."""
        listing = self._by_ticker.get(symbol)
        return (listing.calendar if listing else self._calendar).is_session(day)

    def next_session(self, day: date) -> date:
        """The first day after `day` on which any of the exchanges is open."""
        return self._step(day, DAY)

    def opens_at(self, session: date) -> datetime:
        """The earliest open. An order made after it would be back-dated on that exchange."""
        opens = [each.opens_at(session) for each in self._leaders if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            opens.append(self._calendar.open(session))
        return min(opens)

    def complete_at(self, session: date) -> datetime:
        """When the last of the session's bars is due. A row taken sooner would be closed to that bar."""
        times = [each.due_at(session) for each in self._listings if each.calendar.is_session(session)]
        if self._is_calendar_session(session):
            times.append(self._calendar.close(session) + MARGIN)
        return max(times)

    def last_complete(self, now: datetime) -> date:
        session = self._step(now.date() + 2 * DAY, -DAY)  # some zones are a day ahead
        while self.complete_at(session) > now:
            session = self._step(session, -DAY)
        return session

    def next_to_open(self, now: datetime) -> date:
        session = self.next_session(self.last_complete(now))
        while self.opens_at(session) <= now:
            session = self.next_session(session)
        return session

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

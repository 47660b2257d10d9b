"""This module says when an exchange trades. Nothing in it depends on the host's time zone or on today's date."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from inspect import isabstract
from typing import Any
from zoneinfo import ZoneInfo

from sinnbot_runtime.errors import InputError, unknown_name_error

MARGIN = timedelta(minutes=15)
"""How long after the close a daily bar is taken to be final, where quotes do not lag."""

ONE_DAY = timedelta(days=1)
_Hours = tuple[datetime, datetime]  # a session's open and close, in UTC
_WORKING_WEEKS = {"XSAU": (6, 0, 1, 2, 3)}  # Riyadh trades from Sunday to Thursday. Monday is 0.
# The main exchange of each zone that several calendars share, or that exchange_calendars knows by an older name.
_MAIN_EXCHANGES = {
    "America/New_York": "XNYS",
    "America/Chicago": "XCBF",
    "Europe/Berlin": "XETR",
    "Europe/Brussels": "XBRU",
    "UTC": None,
    "Asia/Jerusalem": "XTAE",
}


class Calendar:
    """The sessions of an exchange, given by its MIC code. `closed` lists closures that exchange_calendars lacks.

    The exchange "24/7" never closes, and starts each session at midnight UTC. "24/7+20" starts each 20 minutes later.
    """

    def __init__(self, exchange: str = "XNYS", closed: Iterable[date] = ()) -> None:
        self.exchange = exchange
        self.closed = frozenset(closed)
        self.zone = ZoneInfo(str(_rules(exchange).tz))

    def is_session(self, day: date) -> bool:
        """Whether the exchange trades on a date. If the date's holidays are not known, there is a warning."""
        first, last = _known_dates(self.exchange)
        if not first <= day <= last:
            warnings.warn(
                f"The holidays of {self.exchange} in {day.year} are not known, so they are taken for trading days. "
                f"exchange_calendars has them from {first.year} to {last.year}, and a newer version may have more.",
                stacklevel=1,  # With one place of origin, Python shows the warning once for each exchange and year.
            )
        return day not in self.closed and day in _decade(self.exchange, day.year // 10)

    def open(self, day: date) -> datetime:
        """Return the time at which a session opens, in UTC."""
        return self._hours(day)[0]

    def close(self, day: date) -> datetime:
        """Return the time at which a session closes, in UTC."""
        return self._hours(day)[1]

    def next_session(self, day: date) -> date:
        """Return the first session after `day`, which may itself be a holiday."""
        return first_day(day + ONE_DAY, ONE_DAY, self.is_session)

    def previous_session(self, day: date) -> date:
        """Return the last session before `day`, which may itself be a holiday."""
        return first_day(day - ONE_DAY, -ONE_DAY, self.is_session)

    def sessions(self, first: date, last: date) -> list[date]:
        """Return the sessions from `first` to `last`, both included."""
        days = (first + n * ONE_DAY for n in range((last - first).days + 1))
        return [day for day in days if self.is_session(day)]

    def date_at(self, now: datetime) -> date:
        """Return the date on the exchange's clock at the moment `now`, which must have a zone."""
        if now.tzinfo is None:
            raise InputError(f"The time {now} needs a zone.")
        return now.astimezone(self.zone).date()

    def is_open(self, now: datetime) -> bool:
        """Whether `now` is between a session's open and its close. A lunch break counts as open."""
        return self.open(self.session_at(now)) <= now

    def session_at(self, now: datetime) -> date:
        """Return the session that is under way at `now`, or else the next session."""
        return self.next_session(self.last_finished(now, timedelta()))

    def last_finished(self, now: datetime, margin: timedelta = MARGIN) -> date:
        """Return the newest session that closed at least `margin` before `now`."""
        return first_day(
            self.date_at(now), -ONE_DAY, lambda day: self.is_session(day) and self.close(day) + margin <= now
        )

    def _hours(self, day: date) -> _Hours:
        """Return a session's open and close in UTC. A day without a session is an error."""
        if not self.is_session(day):
            raise InputError(f"{self.exchange} is closed on {day}.")
        return _decade(self.exchange, day.year // 10)[day]


def first_day(start: date, step: timedelta, is_wanted: Callable[[date], bool]) -> date:
    """Walk from `start`, a day forward or back at each step, and return the first day that is wanted."""
    while not is_wanted(start):
        start += step
    return start


@cache
def exchange_in(zone: str) -> str | None:
    """Return the MIC code of the main stock exchange in a time zone, or None if no calendar is known there."""
    if zone in _MAIN_EXCHANGES:
        return _MAIN_EXCHANGES[zone]
    return next((name for name, kind in _classes().items() if str(kind.tz) == zone), None)


def regular_holidays(exchange: str) -> tuple[date, ...]:
    """Return the holidays that follow from an exchange's rules. Unlike a closure for a storm, they were foreseen."""
    rules = _rules(exchange)(start="2022-01-01", end="2022-02-01").regular_holidays
    return tuple(rules.holidays("1970-01-01", "2099-12-31").date)


@cache
def _rules(exchange: str) -> Any:
    """Return exchange_calendars' class for an exchange. Each instance of that class covers a fixed range of dates."""
    import exchange_calendars

    exchange = re.sub(r"^24/7\+[1-5]?[0-9]$", "24/7", exchange)
    if exchange not in (names := exchange_calendars.get_calendar_names()):
        raise unknown_name_error("exchange", exchange, names)
    return _classes()[exchange_calendars.resolve_alias(exchange)]


@cache
def _classes() -> dict[str, Any]:
    """Return the library's class for each exchange, by name.

    `get_calendar` would give an instance, but to build even a month of one takes a fifth of a second.
    """
    from exchange_calendars import ExchangeCalendar

    kinds = ExchangeCalendar.__subclasses__()
    for kind in kinds:  # the list grows, so subclasses of subclasses are visited too
        kinds.extend(kind.__subclasses__())
    return {kind.name: kind for kind in kinds if not isabstract(kind)}


@cache
def _known_dates(exchange: str) -> tuple[date, date]:
    """Return the first and the last date for which exchange_calendars knows an exchange's holidays."""
    rules = _rules(exchange)
    first = rules.bound_min() or datetime(1900, 1, 1)
    last = rules.bound_max() or datetime(2199, 12, 31)
    return first.date(), last.date()


@cache
def _decade(exchange: str, decade: int) -> dict[date, _Hours]:
    """Return the open and close in UTC of each session in ten years. `decade` is the year divided by 10.

    Outside the years whose holidays exchange_calendars knows, each day of the exchange's working week is a session with
    the newest regular hours.
    """
    rules = _rules(exchange)
    first = date(max(decade * 10, 1), 1, 1)
    last = date(decade * 10 + 9, 12, 31)
    first_known, last_known = _known_dates(exchange)
    start = max(first, first_known)
    end = min(last, last_known)
    sessions = {}
    if start < end:
        known = rules(start=start, end=end)
        shift = timedelta(minutes=int(exchange.partition("+")[2] or 0))
        hours = zip(known.opens.dt.to_pydatetime() + shift, known.closes.dt.to_pydatetime() + shift, strict=True)
        sessions = dict(zip(known.sessions.date, hours, strict=True))

    def at(day: date, clock: time) -> datetime:
        """Convert a date and a time on the exchange's clock to UTC."""
        return datetime.combine(day, clock, ZoneInfo(str(rules.tz))).astimezone(UTC)

    week = _WORKING_WEEKS.get(rules.name, range(5))
    for day in map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1)):
        if day.weekday() in week and not start <= day <= end:
            opens = at(day, rules.open_times[-1][1])
            closes = at(day, rules.close_times[-1][1])
            sessions[day] = opens, closes if closes > opens else closes + ONE_DAY
    return sessions

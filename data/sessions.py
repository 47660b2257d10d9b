"""This module places intraday bars in their exchange's day, by the calendar alone and never by later bars.

A bar's time is its start, in UTC.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd

from data.calendar import Calendar
from data.history import TIME, History, Times
from data.times import LONGEST_INTRADAY, bar_length

ASK_ZONE = "Pass --zone with the zone that they are written in, such as --zone UTC or --zone America/New_York."
ASK_EXCHANGE = "Check --zone, or pass --exchange with the exchange's MIC code, such as XNYS or XLON."

RECENT_BARS = 5000  # an exchange's hours and a bar's length are judged from this many of the newest bars


@dataclass(frozen=True)
class TradingHours:
    """The exchange of some intraday bars, if it is known, and the length of a bar in minutes."""

    exchange: str | None
    minutes: float

    @classmethod
    def of(cls, histories: Iterable[History]) -> "TradingHours | None":
        """Return the hours that some histories share, or None if they are daily or their times have no known zone."""
        zoned = [history for history in histories if history.provenance.in_utc and len(history)]
        if not zoned:
            return None
        exchanges = {history.provenance.exchange for history in zoned} - {None}
        longest = max(zoned, key=len)
        length = bar_length(longest.times[-RECENT_BARS:])
        minutes = longest.provenance.minutes or (length / 60e6 if length <= LONGEST_INTRADAY else 0.0)
        return cls(exchanges.pop() if len(exchanges) == 1 else None, minutes)

    @property
    def zone(self) -> str:
        """The name of the exchange's time zone, or UTC if the exchange is not known."""
        return Calendar(self.exchange).zone.key if self.exchange else "UTC"

    def local(self, times: Times) -> pd.DatetimeIndex:
        """Convert UTC times to the exchange's clock. The result has no zone."""
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone).tz_localize(None)

    def label(self, time: np.datetime64) -> str:
        """Write a UTC time for people to read, on the exchange's clock and with the name of its zone."""
        local = self.local(np.array([time]))[0]
        return f"{local.isoformat(' ', 'seconds' if local.second else 'minutes')} {self.zone}"


def session_bounds(calendar: Calendar, times: Times) -> tuple[Times, Times]:
    """Return for each of some rising UTC times the open and the close of its session, in UTC.

    A time outside all sessions gets the session of its local date, or NaT if that date has none.
    """
    if not len(times):
        return times, times
    dates = TradingHours(calendar.exchange, 0).local(times).to_numpy().astype("datetime64[D]")
    sessions, opens, closes = _sessions(calendar.exchange, calendar.closed, dates[0].item(), dates[-1].item())
    unfinished = closes.searchsorted(times, "right")
    dated = sessions.searchsorted(dates)
    is_open = opens[unfinished] <= times  # a future's session can open on the evening before its date
    session = np.where(is_open, unfinished, dated)
    has_one = is_open | (sessions[dated] == dates)
    never = np.datetime64("NaT", "us")
    return np.where(has_one, opens[session], never), np.where(has_one, closes[session], never)


@lru_cache(maxsize=16)  # the symbols of a fetch ask about the same days
def _sessions(exchange: str, closed: frozenset[date], first: date, last: date) -> tuple[Times, Times, Times]:
    """Return the dates, opens and closes of the sessions from `first` up to a session that is well after `last`."""
    calendar = Calendar(exchange, closed)
    days = calendar.sessions(first, calendar.next_session(last + timedelta(days=1)))
    seconds = [[calendar.open(day).timestamp(), calendar.close(day).timestamp()] for day in days]
    opens, closes = np.array(seconds, np.int64).T.astype("datetime64[s]").astype(TIME)
    return np.array(days, "datetime64[D]"), opens, closes

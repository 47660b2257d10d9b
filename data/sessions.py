"""Where intraday bars lie in their exchange's day. It follows from the calendar alone, never from later bars.

A bar's time is its start, in UTC.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from data.calendar import Calendar
from data.history import TIME, Floats, History, Times
from data.times import LONGEST_INTRADAY, bar_length
from sinnbot_runtime.errors import InputError

MINUTE = np.timedelta64(1, "m")
ASK_ZONE = "Pass --zone with the zone that they are written in, such as --zone UTC or --zone America/New_York."
ASK_EXCHANGE = "Check --zone, or pass --exchange with the exchange's MIC code, such as XNYS or XLON."

RECENT_BARS = 5000  # the newest bars, which show an exchange's hours and a bar's length


@dataclass(frozen=True)
class TradingHours:
    """The exchange of some intraday bars, if it is known, and the length of a bar."""

    exchange: str | None
    minutes: float

    @classmethod
    def of(cls, histories: Iterable[History]) -> "TradingHours | None":
        """None for daily bars, and for times in no known zone."""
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
        return Calendar(self.exchange).zone.key if self.exchange else "UTC"

    def local(self, times: Times) -> pd.DatetimeIndex:
        """On the exchange's clock."""
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone).tz_localize(None)

    def label(self, time: np.datetime64) -> str:
        local = self.local(np.array([time]))[0]
        return f"{local.isoformat(' ', 'seconds' if local.second else 'minutes')} {self.zone}"

    def minutes_to_close(self, times: Times) -> Floats:
        closes = session_bounds(self._calendar(), times)[1]
        left: Floats = (closes - times) / MINUTE - self.minutes
        return np.where(times < closes, np.maximum(left, 0), left)  # the close cuts the last hourly bar short

    def minutes_since_open(self, times: Times) -> Floats:
        opens, closes = session_bounds(self._calendar(), times)
        since: Floats = (times - opens) / MINUTE + self.minutes
        return np.where(times < closes, np.minimum(since, (closes - opens) / MINUTE), since)

    def _calendar(self) -> Calendar:
        if self.exchange is None:
            raise InputError(f"These bars do not show the hours of one known exchange. {ASK_EXCHANGE}")
        return Calendar(self.exchange)


def session_bounds(calendar: Calendar, times: Times) -> tuple[Times, Times]:
    """The open and close of the session that each time is in, or else of its local date. NaT if that has none."""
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
    """The dates, opens and closes of the sessions from `first` to one that is well after `last`."""
    calendar = Calendar(exchange, closed)
    days = calendar.sessions(first, calendar.next_session(last + timedelta(days=1)))
    seconds = [[calendar.open(day).timestamp(), calendar.close(day).timestamp()] for day in days]
    opens, closes = np.array(seconds, np.int64).T.astype("datetime64[s]").astype(TIME)
    return np.array(days, "datetime64[D]"), opens, closes


def __getattr__(name: str) -> Any:
    """Forward the names that have moved to `data.quality.hours`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module("data.quality.hours"), name)

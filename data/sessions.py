"""Where intraday bars lie in their exchange's day. It follows from the calendar alone, never from later bars.

A bar's time is its start, in UTC.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.calendar import Calendar, exchange_in
from data.history import TIME, Floats, History, Times
from data.options import Options
from data.times import HOUR, LONGEST_INTRADAY, bar_length
from sinnbot_runtime.errors import InputError

MINUTE = np.timedelta64(1, "m")
ASK_ZONE = "Pass --zone with the zone that they are written in, such as --zone UTC or --zone America/New_York."
ASK_EXCHANGE = "Check --zone, or pass --exchange with the exchange's MIC code, such as XNYS or XLON."

_SAMPLE = 5000  # the newest bars, which show an exchange's hours and a bar's length
_USUAL_EXCHANGE = "XNYS"
_MOST_HOURS = 20  # of the day in which a stock trades. A coin, a currency or a future has more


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
        length = bar_length(longest.times[-_SAMPLE:])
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


def in_session(calendar: Calendar, times: Times) -> NDArray[np.bool_]:
    opens, closes = session_bounds(calendar, times)
    return np.asarray((opens <= times) & (times < closes))


def with_sessions(symbol: str, history: History, options: Options) -> History:
    """A file's bars with their exchange noted, and for `regular_hours` without those outside its sessions."""
    source = history.provenance.source
    if not history.provenance.in_utc or not len(history):
        if options.regular_hours and history.intraday:
            raise InputError(f"{source}: --regular-hours needs to know what the times mean. {ASK_ZONE}")
        return history
    exchange = options.exchange
    recent = history.times[-_SAMPLE:]
    if exchange is None and (options.regular_hours or not _is_round_the_clock(recent)):
        exchange = _exchange_shown(recent, options.zone_of(symbol))
    history = replace(history, provenance=history.provenance._replace(exchange=exchange))
    if not options.regular_hours:
        return history
    if exchange is None:
        raise InputError(f"{source}: the bars do not fit New York's hours. {ASK_EXCHANGE}")
    regular = history.without(~in_session(Calendar(exchange), history.times))
    if not len(regular):
        raise InputError(f"{source} has no bar in the regular hours of {exchange}. {ASK_EXCHANGE}")
    closes = float(regular.close[0]), float(regular.close[-1])
    return replace(regular, provenance=regular.provenance._replace(closes=closes))


def _exchange_shown(times: Times, zone: ZoneInfo | None) -> str | None:
    """Return the exchange whose sessions the bars fit: that of the zone they were written in, or else New York's."""
    local = exchange_in(zone.key) if zone and zone.key != "America/Chicago" else None  # Chicago's lists no stocks
    return next((each for each in (local, _USUAL_EXCHANGE) if each and _fit(Calendar(each), times)), None)


def _fit(calendar: Calendar, times: Times) -> bool:
    """Whether the times keep to the sessions, or cover the first and last hour of most, as extended hours do."""
    opens, closes = session_bounds(calendar, times)
    inside = (opens <= times) & (times < closes)
    if inside.mean() >= 0.9:
        return True
    hour = 60 * MINUTE
    spanned = np.intersect1d(opens[inside & (times < opens + hour)], opens[inside & (times >= closes - hour)])
    return 2 * len(spanned) >= len(np.unique(opens[~np.isnat(opens)])) > 0


def _is_round_the_clock(times: Times) -> bool:
    return int(np.count_nonzero(np.bincount(times.view(np.int64) // HOUR % 24))) > _MOST_HOURS

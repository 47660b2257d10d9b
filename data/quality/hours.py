"""This module finds the exchange whose hours a file's intraday bars follow, and applies `--regular-hours`."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np

from data.calendar import Calendar, exchange_in
from data.history import History, Times
from data.options import Options
from data.sessions import ASK_EXCHANGE, ASK_ZONE, RECENT_BARS, session_bounds
from data.times import HOUR
from sinnbot_runtime.errors import InputError

_USUAL_EXCHANGE = "XNYS"
_MOST_HOURS = 20  # a stock trades in at most this many hours of a day. A coin, a currency or a future has more


def with_sessions(symbol: str, history: History, options: Options) -> History:
    """Note in a file's history which exchange its intraday bars follow.

    With `--regular-hours`, the bars outside that exchange's sessions are left out.
    """
    source = history.provenance.source
    if not history.provenance.in_utc or not len(history):
        if options.regular_hours and history.intraday:
            raise InputError(f"{source}: --regular-hours needs to know what the times mean. {ASK_ZONE}")
        return history
    exchange = options.exchange
    recent = history.times[-RECENT_BARS:]
    if exchange is None and (options.regular_hours or not _is_round_the_clock(recent)):
        exchange = _exchange_shown(recent, options.zone_of(symbol))
    history = replace(history, provenance=history.provenance._replace(exchange=exchange))
    if not options.regular_hours:
        return history
    if exchange is None:
        raise InputError(f"{source}: the bars do not fit New York's hours. {ASK_EXCHANGE}")
    opens, closes = session_bounds(Calendar(exchange), history.times)
    regular = history.without(~((opens <= history.times) & (history.times < closes)))
    if not len(regular):
        raise InputError(f"{source} has no bar in the regular hours of {exchange}. {ASK_EXCHANGE}")
    first_and_last = float(regular.close[0]), float(regular.close[-1])
    return replace(regular, provenance=regular.provenance._replace(closes=first_and_last))


def _exchange_shown(times: Times, zone: ZoneInfo | None) -> str | None:
    """Return the exchange whose sessions some UTC times fit, or None.

    The main exchange of the `zone` that the file was written in is tried first, and then New York.
    """
    local = exchange_in(zone.key) if zone and zone.key != "America/Chicago" else None  # Chicago's lists no stocks
    return next((each for each in (local, _USUAL_EXCHANGE) if each and _fit(Calendar(each), times)), None)


def _fit(calendar: Calendar, times: Times) -> bool:
    """Whether some UTC times belong to this exchange.

    They do if nearly all lie inside its sessions, or if they cover the first and last hour of most sessions, as bars
    with extended hours do.
    """
    opens, closes = session_bounds(calendar, times)
    inside = (opens <= times) & (times < closes)
    if inside.mean() >= 0.9:
        return True
    hour = np.timedelta64(1, "h")
    spanned = np.intersect1d(opens[inside & (times < opens + hour)], opens[inside & (times >= closes - hour)])
    return 2 * len(spanned) >= len(np.unique(opens[~np.isnat(opens)])) > 0


def _is_round_the_clock(times: Times) -> bool:
    """Whether there are bars in nearly every hour of the day, which no stock has."""
    return int(np.count_nonzero(np.bincount(times.view(np.int64) // HOUR % 24))) > _MOST_HOURS

"""This module finds the exchange whose hours a file's intraday bars follow, and applies `--regular-hours`."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np

from data.calendar import Calendar, exchange_in
from data.history import History, Times
from data.options import Options
from data.quality.stamping import stamped_at_start
from data.sessions import ASK_EXCHANGE, ASK_ZONE, RECENT_BARS, session_bounds
from data.times import HOUR, bar_length
from sinnbot_runtime.errors import InputError

_USUAL_EXCHANGE = "XNYS"
_MOST_HOURS = 20  # A stock trades in at most this many hours of a day. A coin, a currency or a future has more.


def with_sessions(symbol: str, history: History, options: Options) -> History:
    """Note which exchange a file's intraday bars follow, stamp each at its start, and apply `--regular-hours`.

    Daily and longer bars come back as they are.
    """
    if not history.intraday:
        return history
    recent = history.times[-RECENT_BARS:]
    if history.provenance.in_utc:
        exchange = options.exchange
        if exchange is None and (options.regular_hours or not _is_round_the_clock(recent)):
            exchange = _exchange_shown(recent, options.zone_of(symbol))
        history = replace(history, provenance=history.provenance._replace(exchange=exchange))
    history = stamped_at_start(symbol, history, options)
    return _in_regular_hours(history) if options.regular_hours else history


def _in_regular_hours(history: History) -> History:
    """Leave out the intraday bars outside their exchange's sessions. Bars whose sessions are not known are refused.

    A bar that spans the open, such as the hour from 09:00 in New York, is kept unless the file has trading before the
    open. In such a file, that bar's open and range are not the session's.
    """
    source = history.provenance.source
    exchange = history.provenance.exchange
    if not history.provenance.in_utc:
        raise InputError(f"{source}: --regular-hours needs to know what the times mean. {ASK_ZONE}")
    if exchange is None:
        raise InputError(f"{source}: the bars do not fit New York's hours. {ASK_EXCHANGE}")
    times = history.times
    opens, closes = session_bounds(Calendar(exchange), times)
    is_regular = (opens <= times) & (times < closes)
    is_early = times + int(bar_length(times[-RECENT_BARS:])) <= opens
    spans_open = (times < opens) & ~is_early
    if spans_open.sum() > 10 * is_early.sum():  # A few stray rows do not make extended hours.
        is_regular |= spans_open
    regular = history.without(~is_regular)
    if not len(regular):
        raise InputError(f"{source} has no bar in the regular hours of {exchange}. {ASK_EXCHANGE}")
    first_and_last = float(regular.close[0]), float(regular.close[-1])
    return replace(regular, provenance=regular.provenance._replace(closes=first_and_last))


def _exchange_shown(times: Times, zone: ZoneInfo | None) -> str | None:
    """Return the exchange whose sessions some UTC times fit, or None.

    The main exchange of the `zone` that the file was written in is tried first, and then New York.
    """
    local = exchange_in(zone.key) if zone and zone.key != "America/Chicago" else None  # Chicago's lists no stocks.
    return next((each for each in (local, _USUAL_EXCHANGE) if each and _fit(Calendar(each), times)), None)


def _fit(calendar: Calendar, times: Times) -> bool:
    """Whether some UTC times belong to this exchange.

    They do if nearly all lie inside its sessions, or if they cover the first and last hour of most sessions, as bars
    with extended hours do. A time within one bar of a session counts as inside, since it may be either end of a bar.
    """
    opens, closes = session_bounds(calendar, times)
    length = int(bar_length(times))
    if np.mean((opens - length < times) & (times < closes + length)) >= 0.9:
        return True
    inside = (opens <= times) & (times < closes)
    spanned = np.intersect1d(opens[inside & (times < opens + HOUR)], opens[inside & (times >= closes - HOUR)])
    return 2 * len(spanned) >= len(np.unique(opens[~np.isnat(opens)])) > 0


def _is_round_the_clock(times: Times) -> bool:
    """Whether there are bars in nearly every hour of the day, which no stock has."""
    return int(np.count_nonzero(np.bincount(times.view(np.int64) // HOUR % 24))) > _MOST_HOURS

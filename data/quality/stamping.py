"""Recognise intraday bars that are stamped at their end, and move each to its start.

Taken for its start, such a stamp would put a bar one row late, where the other symbols' earlier rows foretell it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from data.calendar import Calendar
from data.history import VOLUME, History, Times
from data.options import Options
from data.quality.dating import redated
from data.sessions import RECENT_BARS, session_bounds
from data.times import MINUTE, bar_length, session_dates

_HALF_HOUR = 30 * MINUTE
_OPENING_SURGE = 3  # The session's first bar has at least this many times the volume of the bar before the open.
_ENOUGH_DAYS = 10  # This many days can show how a file is stamped, even if a thin stock's other days do not.


def stamped_at_start(symbol: str, history: History, options: Options) -> History:
    """Return intraday bars with each stamped at its start.

    `--dated-at` says how the source stamps them. Without it they are moved only if their trading days show the need.
    """
    recent = history[-RECENT_BARS:]
    exchange = history.provenance.exchange
    shown, length = _shown_by_sessions(recent, Calendar(exchange)) if exchange else (None, 0)
    if shown is None:
        length = int(bar_length(recent.times))
        shown = "end" if _days_end_on_half_hours(recent.times, length) else None
    stated = options.dated_at_of(symbol)
    # A --dated-at for all symbols may be wrong for some, so those are still compared with the others.
    is_certain = options.dated_at_of(symbol, by_name=True) if stated else shown
    history = replace(history, provenance=history.provenance._replace(lined_up=bool(is_certain)))
    if (stated or shown) != "end":
        return history
    ends = _whole_minutes(history.times)
    starts = ends - length
    starts[1:] = np.maximum(starts[1:], ends[:-1])  # The close or a lunch break can cut a bar short.
    if exchange:  # A half day can be shorter than one bar.
        opens, closes = session_bounds(Calendar(exchange), ends)
        starts = np.where(ends == closes, np.maximum(starts, opens), starts)
    history = redated(history, starts)
    message = (
        f"{history.provenance.source} stamps each bar at its end, as its trading hours show, so the bars are moved to "
        f"their starts. If that is wrong, pass --dated-at {symbol}=start."
    )
    return history if stated else history.noting("redated", message)


def first_and_last_times(times: Times) -> pd.DataFrame:
    """Return the "first" and the "last" of some intraday times in each session, by the session's date."""
    return pd.Series(times).groupby(session_dates(times)).agg(["first", "last"])


def _shown_by_sessions(history: History, calendar: Calendar) -> tuple[str | None, int]:
    """Return "start" or "end" if an exchange's sessions show at which the bars are stamped, and the length of a bar.

    Bars are stamped at their end if there is one at the close, and if trading begins only with the one after the open.
    A bar at the open is then missing, or has the small volume of the hours before it.
    """
    times = _whole_minutes(history.times)
    opens, closes = session_bounds(calendar, times)
    # The step from the open to the first bar counts as a bar, and the step to the close may be a short one.
    length = int(bar_length(np.union1d(times[times < closes], opens[opens < times])))
    at_open = (opens - length < times) & (times <= opens)
    after_open = (opens < times) & (times <= opens + length)
    at_close = (closes <= times) & (times < closes + length)
    if at_open.any() and not at_close.any():
        return "start", int(bar_length(times))
    volume = history.values[VOLUME]
    is_quiet = (volume > 0) & (_OPENING_SURGE * volume < np.roll(volume * after_open, -1))
    for_end = min(after_open.sum(), at_close.sum())
    is_end = _is_clear(for_end, (at_open & ~is_quiet).sum(), len(np.unique(opens)))
    return "end" if is_end else None, length


def _days_end_on_half_hours(times: Times, length: int) -> bool:
    """Whether the days' stamps run as from 09:35 to 16:00, which shows that they are the ends of bars of this `length`.

    This needs no calendar, so it serves for extended hours and for times without a zone. Longer bars show nothing,
    because some exchanges open at a quarter past the hour.
    """
    first, last = first_and_last_times(_whole_minutes(times)).to_numpy().view(np.int64).T % _HALF_HOUR
    for_end = ((first == length) & (last == 0)).sum()
    return length < _HALF_HOUR / 2 and _is_clear(for_end, (first == 0).sum(), len(first))


def _is_clear(days_for: int, days_against: int, days: int) -> bool:
    """Whether enough of all the `days` speak for a reading, and few against it."""
    return bool(days_for >= min(days / 2, _ENOUGH_DAYS) and days_for > 4 * days_against)


def _whole_minutes(times: Times) -> Times:
    """Round times up to the minute if all are in a minute's last second, as when a bar's end is written 09:34:59."""
    left = -times.view(np.int64) % MINUTE
    return times + left if (left <= MINUTE / 60).all() else times

"""A reply of intraday bars: asked for within Yahoo's limits, and given the events of the daily reply."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd

from data.calendar import ONE_DAY, first_day
from data.history import TIME, Times
from data.readers.vendors.store import StoredBars
from data.readers.yahoo.client import Failure, Reply, YahooClient, YahooError

# The lengths that Yahoo makes itself, each with the days that it reaches back. Others are merged from these.
_REACH = {1: 30, 2: 60, 5: 60, 15: 60, 60: 730}
_MINUTES_A_REQUEST = timedelta(days=7)  # of 1-minute bars. The limit is 8
_EVENTS = ["Dividends", "Stock Splits", "Capital Gains"]


def intraday_reply(
    symbol: str, stored: StoredBars | None, minutes: int, client: YahooClient, now: datetime, full: bool
) -> Reply:
    """Fetch from the session in which the overlap with `stored` begins, or with `full` as far as Yahoo reaches."""
    length = max(each for each in _REACH if minutes % each == 0)
    start = wanted = now - (_REACH[length] - 1) * ONE_DAY
    if stored and stored.listing:
        grid = stored.listing.grid(minutes)
        wanted = grid.calendar.open(grid.session_of(stored.start_of_overlap))
        if not full:
            start = max(start, wanted)
    reply = _bars(symbol, length, start, now, client)
    grid = reply.listing.grid(length)
    times = _utc(reply.frame)
    # Yahoo appends a row for the last trade. A session that its reach cuts into would lack its open.
    is_bar = (grid.starts_of(times) == times) & reply.frame["Close"].notna()
    is_bar &= times >= np.datetime64(_first_whole_session(reply, start).replace(tzinfo=None))
    frame = reply.frame[is_bar]
    if frame.empty:
        raise YahooError(symbol, Failure.EMPTY)
    events = _by_day(reply.frame)
    since = frame.index[0].date()
    newest = grid.calendar.open(grid.session_of(_utc(frame)[-1].item()))
    if full or stored is None or stored.times.max().item() < newest.replace(tzinfo=None):  # once for each session
        events = events.combine(_by_day(client.bars(symbol, min(start, wanted) - ONE_DAY).frame), np.fmax)
    if stored:
        since = min(since, stored.last_day + ONE_DAY)  # those of a gap go on the first bar after it
    return reply._replace(frame=_with_events(frame, events, since), minutes=minutes)


def _bars(symbol: str, length: int, start: datetime, now: datetime, client: YahooClient) -> Reply:
    """Fetch the bars in stretches. The newest stretch is asked for first, because only an older one may be empty."""
    span = _MINUTES_A_REQUEST if length == 1 else now - start
    reply = client.bars(symbol, max(start, now - span), length)
    frames = [reply.frame]
    end = now - span
    while end > start:
        try:
            frames.insert(0, client.bars(symbol, max(start, end - span), length, end).frame)
        except YahooError as error:
            if error.failure is not Failure.EMPTY:
                raise
        end -= span
    frame = pd.concat(frames)
    return reply._replace(frame=frame[~frame.index.duplicated(keep="last")].sort_index())


def _first_whole_session(reply: Reply, start: datetime) -> datetime:
    calendar = reply.listing.calendar
    return calendar.open(
        first_day(
            calendar.date_at(start), ONE_DAY, lambda day: calendar.is_session(day) and calendar.open(day) >= start
        )
    )


def _by_day(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.reindex(columns=_EVENTS).fillna(0.0).groupby(pd.DatetimeIndex(frame.index).date).max()


def _with_events(frame: pd.DataFrame, events: pd.DataFrame, since: date) -> pd.DataFrame:
    """Put each event on the first bar from its day on. A coming event gets an empty row, as in a daily reply."""
    frame = frame.assign(**dict.fromkeys(_EVENTS, 0.0))
    bars = pd.DatetimeIndex(frame.index)
    events = events.fillna(0.0)
    for day in events.index[(events > 0).any(axis=1) & (events.index >= since)]:
        midnight = pd.Timestamp(day, tz=bars.tz)
        time = bars[bars >= midnight][0] if bars[-1] >= midnight else midnight + ONE_DAY - timedelta(seconds=1)
        dividend, split, gain = frame[_EVENTS].reindex([time], fill_value=0.0).iloc[0]
        more_dividend, more_split, more_gain = events.loc[day, _EVENTS]
        split = split * more_split if split and more_split else split + more_split
        frame.loc[time, _EVENTS] = dividend + more_dividend, split, gain + more_gain
    return frame


def _utc(frame: pd.DataFrame) -> Times:
    return pd.DatetimeIndex(frame.index).tz_convert(UTC).tz_localize(None).to_numpy().astype(TIME)

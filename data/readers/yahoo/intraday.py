"""Fetch intraday bars within Yahoo's limits, and add the splits and dividends that only its daily bars list in full."""

from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd

from data.calendar import ONE_DAY
from data.history import TIME
from data.readers.vendors.batch import VendorBatch
from data.readers.vendors.store import StoredBars, utc
from data.readers.yahoo.client import EVENT_COLUMNS, Failure, Reply, YahooClient, YahooError
from data.readers.yahoo.listing import intraday_exchange
from data.readers.yahoo.reply import local_dates
from data.sessions import session_bounds

# Yahoo makes bars of these lengths in minutes, and keeps each for so many days. Other lengths are merged from these.
_REACH = {1: 30, 2: 60, 5: 60, 15: 60, 60: 730}
_ONE_MINUTE_SPAN = timedelta(days=7)  # One request covers this much of 1-minute bars. Yahoo's limit is 8 days.


def intraday_reply(stored: StoredBars, minutes: int, batch: VendorBatch, client: YahooClient) -> Reply:
    """Fetch the bars from which a ticker's `minutes`-minute bars are merged, with a row for each split or dividend.

    The bars start with the session in which the overlap with the stored bars begins. On a first or a full fetch they
    start as far back as Yahoo reaches.
    """
    symbol = stored.symbol
    length = max(each for each in _REACH if minutes % each == 0)
    start = overlap = batch.now - (_REACH[length] - 1) * ONE_DAY
    if stored.listing:
        overlap = stored.listing.calendar.open(stored.listing.grid(minutes).session_of(stored.start_of_overlap))
        if not batch.full:
            start = max(start, overlap)
    reply = _fetch_in_stretches(symbol, length, start, batch.now, client)
    rows = reply.frame
    times = rows.index.to_numpy(TIME)
    # The first fetch settles the calendar, because bars on another grid would overlap the stored ones.
    exchange = stored.listing.exchange if stored.listing else intraday_exchange(reply.listing, times, length)
    listing = replace(reply.listing, exchange=exchange)
    grid = listing.grid(length)
    # A session that `start` cuts into would lack its open. Yahoo also adds a row off the grid, for the last trade.
    opens, _ = session_bounds(grid.calendar, times)
    is_bar = (opens >= utc(start)) & (grid.starts_of(times) == times) & rows["Close"].notna()
    bars = rows[is_bar]
    if bars.empty:
        raise YahooError(symbol, Failure.EMPTY)
    # Only the daily bars list every event. They are asked for when the reply reaches into a new session.
    if batch.full or not stored or stored.times.max() < opens[is_bar][-1]:
        rows = pd.concat([rows, client.bars(symbol, min(start, overlap) - ONE_DAY).frame])
    since = bars.index[0].date()
    if stored:  # The events of a gap that Yahoo cannot fill are needed too.
        since = min(since, stored.last_day + ONE_DAY)
    events = rows[EVENT_COLUMNS].groupby(local_dates(rows)).max()
    events = events[events.any(axis=1) & (events.index >= since)]
    # Each event gets a row without prices at the start of its day. Cleaning moves the event on to the next bar.
    events.index = pd.DatetimeIndex(events.index, tz=listing.zone)
    frame = pd.concat([events, bars.drop(columns=EVENT_COLUMNS)]).sort_index(kind="stable")
    return reply._replace(frame=frame[rows.columns], listing=listing)


def _fetch_in_stretches(symbol: str, length: int, start: datetime, now: datetime, client: YahooClient) -> Reply:
    """Fetch bars of `length` minutes from `start` on, in as many requests as Yahoo's limit on one request needs.

    The newest stretch is asked for first, because only an older stretch may be empty without that being a failure.
    """
    span = _ONE_MINUTE_SPAN if length == 1 else now - start
    end = now - span
    reply = client.bars(symbol, max(start, end), length)
    frame = reply.frame
    while end > start:
        try:
            frame = frame.combine_first(client.bars(symbol, max(start, end - span), length, end).frame)
        except YahooError as error:
            if error.failure is not Failure.EMPTY:
                raise
        end -= span
    return reply._replace(frame=frame)

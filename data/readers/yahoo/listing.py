"""Read where and when a ticker trades from Yahoo's reply."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np

from data.calendar import Calendar, exchange_in
from data.history import Times
from data.readers.vendors.listing import EXCHANGE_TRADED, MIDNIGHT, ROUND_THE_CLOCK, Listing
from data.sessions import session_bounds

_MOST_EARLY = 0.1  # An index or a future with a larger share of its bars before the open keeps hours of its own.
_WITH_A_CLOSE = (*EXCHANGE_TRADED, "INDEX")
# The zone alone would give the wrong calendar for these exchanges, which are listed by Yahoo's name for them.
_EXCHANGES = {"BVC": "XBOG", "DUS": "XDUS", "FRA": "XFRA", "HAM": "XHAM", "MIL": "XMIL", "STU": "XSTU"}


def listing_of(metadata: Mapping[str, Any]) -> Listing:
    """Return the ticker's kind, zone, calendar and closing time, which decide when its bars are final."""
    instrument, zone = metadata["instrumentType"], metadata["exchangeTimezoneName"]
    exchange = _EXCHANGES.get(metadata.get("exchangeName", "")) or exchange_in(zone)
    if exchange is None or instrument in ROUND_THE_CLOCK:
        return Listing(instrument, zone, ROUND_THE_CLOCK.get(instrument, "24/5"), MIDNIGHT)
    late_close = None
    if instrument not in _WITH_A_CLOSE:  # A fund is priced some hours after the close.
        late_close = MIDNIGHT
    elif hours := metadata.get("currentTradingPeriod", {}).get("regular"):
        late_close = _late_close(Calendar(exchange), hours["start"], hours["end"])
    return Listing(instrument, zone, exchange, late_close)


def intraday_exchange(listing: Listing, times: Times, minutes: int) -> str:
    """Return the name of the calendar whose grid fits the `times` of a ticker's `minutes`-minute bars from Yahoo.

    That is the listing's exchange, unless most bars are off its grid, or many bars of a future or an index come before
    its open. Such a ticker gets a calendar that never closes, and that starts each day in step with the bars.
    """
    opens, _ = session_bounds(listing.calendar, times)
    opens_early = listing.instrument not in EXCHANGE_TRADED and np.mean(times < opens) > _MOST_EARLY
    is_off_grid = listing.grid(minutes).starts_of(times) != times
    # The last row is not counted, because Yahoo stamps it with the time of the last trade.
    if is_off_grid[:-1].sum() < len(times) / 2 and not opens_early:
        return listing.exchange
    offsets = times.astype("datetime64[m]").view(np.int64) % minutes
    return f"24/7+{np.bincount(offsets).argmax()}"


def _late_close(calendar: Calendar, start: datetime, end: datetime) -> int | None:
    """Return the minute of the day at which a ticker's hours end, if that is after its exchange's usual close.

    Such a ticker's daily bar is not final until then. `start` and `end` are its regular hours on one day, in its own
    zone.
    """
    if end.date() != start.date():
        return MIDNIGHT
    recent = calendar.sessions(end.date() - timedelta(days=14), end.date())
    usual = max((calendar.close(day).astimezone(end.tzinfo).time() for day in recent), default=time.max)
    return end.hour * 60 + end.minute if end.time() > usual else None

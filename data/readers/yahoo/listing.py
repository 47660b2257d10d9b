"""Read where and when a ticker trades from the metadata of Yahoo's reply."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any

from data.calendar import Calendar, exchange_in
from data.readers.vendors.listing import EXCHANGE_TRADED, MIDNIGHT, ROUND_THE_CLOCK, Listing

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


def _late_close(calendar: Calendar, start: datetime, end: datetime) -> int | None:
    """Return the minute of the day at which a ticker's hours end, if that is after its exchange's usual close.

    `start` and `end` are the ticker's regular hours on one day, in its own zone.
    """
    if end.date() != start.date():
        return MIDNIGHT
    recent = calendar.sessions(end.date() - timedelta(days=14), end.date())
    usual = max((calendar.close(day).astimezone(end.tzinfo).time() for day in recent), default=time.max)
    return end.hour * 60 + end.minute if end.time() > usual else None

"""Where a ticker trades, as Yahoo's reply tells it."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any

from data.calendar import Calendar, exchange_in
from data.readers.vendors.listing import EXCHANGE_TRADED, MIDNIGHT, ROUND_THE_CLOCK, Listing

_WITH_A_CLOSE = (*EXCHANGE_TRADED, "INDEX")
# By Yahoo's name, the exchanges that the zone alone would get wrong.
_EXCHANGES = {"BVC": "XBOG", "DUS": "XDUS", "FRA": "XFRA", "HAM": "XHAM", "MIL": "XMIL", "STU": "XSTU"}


def listing_of(metadata: Mapping[str, Any]) -> Listing:
    instrument, zone = metadata["instrumentType"], metadata["exchangeTimezoneName"]
    exchange = _EXCHANGES.get(metadata.get("exchangeName", "")) or exchange_in(zone)
    if exchange is None or instrument in ROUND_THE_CLOCK:
        return Listing(instrument, zone, ROUND_THE_CLOCK.get(instrument, "24/5"), MIDNIGHT)
    if instrument not in _WITH_A_CLOSE:  # a fund is priced some hours after the close
        return Listing(instrument, zone, exchange, MIDNIGHT)
    hours = metadata.get("currentTradingPeriod", {}).get("regular")
    if hours is None:
        return Listing(instrument, zone, exchange, None)
    return Listing(instrument, zone, exchange, _late_close(Calendar(exchange), hours["start"], hours["end"]))


def _late_close(calendar: Calendar, start: datetime, end: datetime) -> int | None:
    """The minute at which a ticker's own hours end, if that is after its exchange's close on a full day."""
    if end.date() != start.date():
        return MIDNIGHT
    recent = calendar.sessions(end.date() - timedelta(days=14), end.date())
    usual = max((calendar.close(day).astimezone(end.tzinfo).time() for day in recent), default=time.max)
    return end.hour * 60 + end.minute if end.time() > usual else None

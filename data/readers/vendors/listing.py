"""A listing says where a ticker trades, which decides when each of its bars is final."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from data.calendar import MARGIN, ONE_DAY, Calendar, first_day
from data.readers.vendors.grid import Grid

QUOTE_LAG = timedelta(minutes=30)  # Yahoo's quotes trail an exchange by this much at most.
MIDNIGHT = 24 * 60  # This is the end of the day, in minutes from its start.
EXCHANGE_TRADED = ("EQUITY", "ETF")
ROUND_THE_CLOCK = {"CRYPTOCURRENCY": "24/7", "CURRENCY": "24/5"}  # These are the calendars of such instruments.
_AUCTION = timedelta(minutes=5)  # Where quotes lag, the closing price can be set this long after the close.
_REAL_TIME = ("XNYS", "XTSE")  # Yahoo's quotes do not lag on these exchanges.


@dataclass(frozen=True)
class Listing:
    """A ticker's kind, time zone, calendar and closing time."""

    instrument: str  # Yahoo's word for the kind of ticker, such as EQUITY or MUTUALFUND.
    zone: str
    exchange: str  # The name of the calendar that has the ticker's sessions.
    late_close: int | None  # The minute of the local day at which trading ends, if that is after the exchange's close.
    delay: int = 0  # The minutes by which the feed is held back.

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.exchange)

    @property
    def is_exchange_traded(self) -> bool:
        """Whether the ticker is a stock or an ETF that trades in the hours of its exchange's calendar."""
        return self.instrument in EXCHANGE_TRADED and self.late_close != MIDNIGHT

    @property
    def is_round_the_clock(self) -> bool:
        """Whether the ticker trades all day, with no open or close. Coins and currencies do."""
        return self.exchange in ROUND_THE_CLOCK.values()

    def as_stored(self) -> dict[str, Any]:
        """Return the fields that the price store keeps. The delay belongs to the feed, and feeds can share a file."""
        return {name: value for name, value in vars(self).items() if name != "delay"}

    def grid(self, minutes: int) -> Grid:
        """Return the grid of the ticker's intraday bars, which keep to the sessions of its calendar."""
        lag = timedelta() if self.exchange in _REAL_TIME or self.is_round_the_clock else QUOTE_LAG
        return Grid(self.calendar, minutes, lag + timedelta(minutes=self.delay))

    def opens_at(self, session: date) -> datetime:
        """Return the last moment at which an order can still get a session's open.

        A coin's or a currency's day opens before the bar of the day before is final, so its first hour counts.
        """
        if self.is_round_the_clock:
            return self._local(session, 60)
        return self.calendar.open(session)

    def due_at(self, day: date, quoted_at: datetime | None = None) -> datetime:
        """Return when the vendor should have a day's final bar.

        `quoted_at` is the time of a reply's last quote, if it gives one. A quote from after the close shows that the
        closing price has arrived. An earlier quote may be the day's last trade, but only the full lag can prove that.
        """
        delay = timedelta(minutes=self.delay)
        if self.late_close == MIDNIGHT or not self.calendar.is_session(day):
            return self._local(day, MIDNIGHT) + MARGIN + delay
        close = self._local(day, self.late_close) if self.late_close else self.calendar.close(day)
        is_prompt = self.exchange in _REAL_TIME
        if quoted_at:
            priced_at = close if is_prompt else close + _AUCTION
            is_prompt = quoted_at >= priced_at
        return close + MARGIN + (delay if is_prompt else QUOTE_LAG)

    def last_due(self, now: datetime) -> date:
        """Return the newest session whose final bar the vendor should have by `now`."""
        return first_day(self.last_final(now), -ONE_DAY, self.calendar.is_session)

    def last_final(self, now: datetime, quoted_at: datetime | None = None) -> date:
        """Return the newest date whose bar is final at `now`. `quoted_at` is the time of the vendor's last quote."""
        today = now.astimezone(ZoneInfo(self.zone)).date()
        return first_day(today, -ONE_DAY, lambda day: self.due_at(day, quoted_at) <= now)

    def _local(self, day: date, minute: int) -> datetime:
        """Return the moment, in UTC, that is `minute` minutes into a day on the ticker's own clock."""
        return (datetime.combine(day, time(), ZoneInfo(self.zone)) + timedelta(minutes=minute)).astimezone(UTC)

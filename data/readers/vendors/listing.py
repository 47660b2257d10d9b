"""Where a ticker trades, and so when its bars are final."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from data.calendar import MARGIN, ONE_DAY, Calendar, first_day
from data.readers.vendors.grid import Grid

QUOTE_LAG = timedelta(minutes=30)  # the most by which Yahoo's quotes trail an exchange

MIDNIGHT = 24 * 60  # in minutes, at the end of the day
_AUCTION = timedelta(minutes=5)  # where quotes lag, the closing price can be set this long after the close
_REAL_TIME = ("XNYS", "XTSE")
EXCHANGE_TRADED = ("EQUITY", "ETF")
ROUND_THE_CLOCK = {"CRYPTOCURRENCY": "24/7", "CURRENCY": "24/5"}


@dataclass(frozen=True)
class Listing:
    instrument: str  # Yahoo's word, such as EQUITY or MUTUALFUND
    zone: str
    exchange: str  # whose calendar has its sessions
    late_close: int | None  # the minute of the local day at which it ends, if that is after the exchange's close
    delay: int = 0  # minutes by which the feed is held back. It is the reader's, and is not stored

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.exchange)

    @property
    def is_exchange_traded(self) -> bool:
        """Whether it trades in the hours of its calendar, as a fund, an index or a currency does not."""
        return self.instrument in EXCHANGE_TRADED and self.late_close != MIDNIGHT

    @property
    def is_round_the_clock(self) -> bool:
        """Whether its calendar has only days, and no hours."""
        return self.exchange in ROUND_THE_CLOCK.values()

    def as_stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "delay"}

    def grid(self, minutes: int) -> Grid:
        """Return the grid of the ticker's intraday bars, which keep to the sessions of its calendar."""
        lag = timedelta() if self.exchange in _REAL_TIME or self.is_round_the_clock else QUOTE_LAG
        return Grid(self.calendar, minutes, lag + timedelta(minutes=self.delay))

    def opens_at(self, session: date) -> datetime:
        """Round the clock, a day opens before the last one's bar is final, so its first hour counts as the open."""
        if self.is_round_the_clock:
            return self._local(session, 60)
        return self.calendar.open(session)

    def due_at(self, day: date) -> datetime:
        """When the vendor should have that day's final bar."""
        is_prompt = self._ends_at_midnight(day) or self.exchange in _REAL_TIME
        return self._close(day) + MARGIN + (timedelta(minutes=self.delay) if is_prompt else QUOTE_LAG)

    def last_due(self, now: datetime) -> date:
        """The newest session whose bar is due."""
        return first_day(
            self._date_at(now), -ONE_DAY, lambda day: self.calendar.is_session(day) and self.due_at(day) <= now
        )

    def last_final(self, now: datetime, quoted_at: datetime | None) -> date:
        """The newest day whose bar is final, in a reply whose last quote is of `quoted_at`."""
        return first_day(self._date_at(now), -ONE_DAY, lambda day: self._final_at(day, quoted_at) <= now)

    def _final_at(self, day: date, quoted_at: datetime | None) -> datetime:
        if quoted_at is None or self._ends_at_midnight(day):
            return self.due_at(day)
        close = self._close(day)
        priced_at = close if self.exchange in _REAL_TIME else close + _AUCTION
        if quoted_at >= priced_at:
            return close + MARGIN
        return close + MARGIN + QUOTE_LAG  # by then an early quote is the day's last trade, and not a late one

    def _close(self, day: date) -> datetime:
        minute = self.late_close if self.calendar.is_session(day) else MIDNIGHT
        if minute is None:
            return self.calendar.close(day)
        return self._local(day, minute)

    def _local(self, day: date, minute: int) -> datetime:
        return (datetime.combine(day, time(), ZoneInfo(self.zone)) + timedelta(minutes=minute)).astimezone(UTC)

    def _ends_at_midnight(self, day: date) -> bool:
        return self.late_close == MIDNIGHT or not self.calendar.is_session(day)

    def _date_at(self, now: datetime) -> date:
        return now.astimezone(ZoneInfo(self.zone)).date()

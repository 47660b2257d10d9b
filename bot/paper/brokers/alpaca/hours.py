"""When an order may be sent, and when it is over."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from bot.paper.store.rows import PROTECT, Order
from data.calendar import MARGIN, Calendar
from data.readers.vendors.grid import Grid

MARKET, AT_CLOSE = "market", "at close"
DEADLINE = timedelta(minutes=30)  # after the open. Any later is not the price that the decision was about
BEFORE_THE_CLOSE = timedelta(minutes=5)  # paper accounts often leave an order for the closing auction unfilled
LAST_MOMENT = timedelta(seconds=30)  # before the close. An order that arrives after it would wait for the next day


class Hours(NamedTuple):
    """Of the bar that an order is due on."""

    eve: datetime  # from when a day order waits for its session
    open: datetime  # from when it can fill
    deadline: datetime  # for sending one without a price
    close: datetime
    end: datetime  # when it is cancelled, if it is still open


class Window(NamedTuple):
    first: datetime
    last_call: datetime  # from when it waits no longer for sales to pay for it
    last: datetime


class Schedule:
    def __init__(self, calendar: Calendar, minutes: int | None) -> None:
        self._calendar, self._grid = calendar, Grid(calendar, minutes) if minutes else None

    def session_at(self, now: datetime) -> date:
        """The one that is under way, or else the next."""
        return self._calendar.next_session(self._calendar.last_finished(now, timedelta()))

    def of_session(self, day: date) -> Hours:
        before = self._calendar.previous_session(day)
        session = self._calendar.next_session(before)
        opens, closes = self._calendar.open(session), self._calendar.close(session)
        return Hours(self._calendar.close(before) + MARGIN, opens, opens + DEADLINE, closes, closes + MARGIN)

    def hours(self, order: Order) -> Hours:
        """An intraday order goes at once, though it is booked on the first bar that had not begun."""
        due = datetime.fromisoformat(order.due or "")
        if not self._grid:
            return self.of_session(due.date())
        day, start, end = self.of_session(self._grid.session_of(due)), due.replace(tzinfo=UTC), self._grid.end(due)
        return Hours(day.eve, max(day.open, start - self._grid.length), min(start + DEADLINE, end), end, end)

    def window(self, order: Order) -> Window:
        hours = self.hours(order)
        last_call, last = hours.open + (hours.deadline - hours.open) / 2, hours.close - LAST_MOMENT
        if order.type == AT_CLOSE and not self._grid:
            return Window(hours.close - BEFORE_THE_CLOSE, hours.close - BEFORE_THE_CLOSE / 2, last)
        return Window(hours.eve, last_call, last if is_priced(order) or order.intent == PROTECT else hours.deadline)


def is_priced(order: Order) -> bool:
    return order.type not in (MARKET, AT_CLOSE)

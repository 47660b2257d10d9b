"""This module works out when an order may be sent to Alpaca, and when it is over."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from bot.paper.store.rows import PROTECT, Order
from data.calendar import MARGIN, Calendar
from data.readers.vendors.grid import Grid

# These two types of order name no price.
MARKET = "market"
AT_CLOSE = "at close"

# An order for the open lapses this long after it, because the price is no longer the one that was decided on.
DEADLINE = timedelta(minutes=30)
# An order for the close is sent this early, because paper accounts often leave one for the closing auction unfilled.
BEFORE_THE_CLOSE = timedelta(minutes=5)
# Nothing is sent this near to the close, because an order that arrived after it would wait for the next day.
LAST_MOMENT = timedelta(seconds=30)


class Hours(NamedTuple):
    """The moments that matter to the orders which are due on one bar."""

    eve: datetime  # From now on, Alpaca queues a day order for this bar's session.
    open: datetime  # From now on, the order can fill.
    deadline: datetime  # An order without a price must be sent by now.
    close: datetime
    end: datetime  # An order that is still open now is cancelled.


class SendingWindow(NamedTuple):
    """The period in which one order may be sent."""

    first: datetime
    last_call: datetime  # From now on, a buy no longer waits for sales to pay for it.
    last: datetime


class Schedule:
    """The times of an account's orders, on its exchange's calendar and for its length of bar."""

    def __init__(self, calendar: Calendar, minutes: int | None) -> None:
        self._calendar = calendar
        self._grid = Grid(calendar, minutes) if minutes else None

    def of_session(self, day: date) -> Hours:
        """Return the hours of the session on `day`, or of the next session if the exchange is closed that day."""
        calendar = self._calendar
        before = calendar.previous_session(day)
        session = calendar.next_session(before)
        opens = calendar.open(session)
        closes = calendar.close(session)
        return Hours(calendar.close(before) + MARGIN, opens, opens + DEADLINE, closes, closes + MARGIN)

    def hours(self, order: Order) -> Hours:
        """Return the hours of the bar that an order is due on.

        An intraday order is sent at once and is booked on the next bar to begin, so it can fill one bar early.
        """
        due = datetime.fromisoformat(order.due or "")
        if not self._grid:
            return self.of_session(due.date())
        day = self.of_session(self._grid.session_of(due))
        start = due.replace(tzinfo=UTC)
        end = self._grid.end(due)
        return Hours(day.eve, max(day.open, start - self._grid.length), min(start + DEADLINE, end), end, end)

    def window(self, order: Order) -> SendingWindow:
        """Return the period in which an order may be sent. After it, an order that was not sent lapses."""
        hours = self.hours(order)
        last = hours.close - LAST_MOMENT
        if order.type == AT_CLOSE and not self._grid:
            return SendingWindow(hours.close - BEFORE_THE_CLOSE, hours.close - BEFORE_THE_CLOSE / 2, last)
        if not is_priced(order) and order.intent != PROTECT:
            last = hours.deadline
        return SendingWindow(hours.eve, hours.open + (hours.deadline - hours.open) / 2, last)


def is_priced(order: Order) -> bool:
    """Return whether an order waits for a limit or a stop price, and does not just trade at the open or the close."""
    return order.type not in (MARKET, AT_CLOSE)

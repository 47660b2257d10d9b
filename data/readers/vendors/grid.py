"""A grid says when intraday bars start and when each is final. A bar's time is its start, in UTC and without a zone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np

from data.calendar import Calendar
from data.history import History, Times, merge_runs
from data.sessions import session_bounds

SETTLING = timedelta(seconds=35)
"""How long after its end a bar is taken to be final, where quotes do not lag. Trades are reported a little late."""


@dataclass(frozen=True)
class Grid:
    """Intraday bars of one length, counted from each session's open. The close cuts the last bar short."""

    calendar: Calendar
    minutes: int
    lag: timedelta = timedelta()  # The feed trails the market by this much.

    @property
    def length(self) -> timedelta:
        return timedelta(minutes=self.minutes)

    def session_of(self, start: datetime) -> date:
        """Return the date of the session that has the bar beginning at `start`."""
        return self.calendar.session_at(start.replace(tzinfo=UTC))

    def end(self, start: datetime) -> datetime:
        """Return the moment, with its zone, at which the bar that begins at `start` ends."""
        return min(start.replace(tzinfo=UTC) + self.length, self.calendar.close(self.session_of(start)))

    def final_at(self, start: datetime) -> datetime:
        """Return the moment from which the feed's copy of the bar that begins at `start` will not change."""
        return self.end(start) + self.lag + SETTLING

    def last_final(self, now: datetime) -> datetime:
        """Return the start of the newest bar that is final at `now`, allowing for the feed's lag."""
        return self.last_ended(now - self.lag - SETTLING)

    def last_ended(self, moment: datetime) -> datetime:
        """Return the start of the newest bar that has ended at `moment`, however late the feed is."""
        session = self.calendar.session_at(moment)
        within = moment - self.length
        if within < self.calendar.open(
            session
        ):  # No bar of this session has ended, so take the previous session's last.
            within = self.calendar.close(self.calendar.previous_session(session)) - timedelta.resolution
        return self._start_of(within)

    def first_after(self, moment: datetime) -> datetime:
        """Return the start of the first bar that has not begun at `moment`."""
        if self.calendar.is_open(moment):
            moment = self.end(self._start_of(moment))
        return self._start_of(moment)

    def _start_of(self, moment: datetime) -> datetime:
        """Return the start of the bar that is under way at `moment`, or of the next bar if the market is closed."""
        opened = self.calendar.open(self.calendar.session_at(moment))
        bars_ended = max((moment - opened) // self.length, 0)
        return (opened + bars_ended * self.length).replace(tzinfo=None)

    def starts_of(self, times: Times) -> Times:
        """Return the start of the bar that each time lies in, or NaT for a time outside the sessions."""
        opens, closes = session_bounds(self.calendar, times)
        into = (times - opens) % np.timedelta64(self.minutes, "m")
        return np.where((opens <= times) & (times < closes), times - into, np.datetime64("NaT", "us"))

    def merged(self, history: History) -> History:
        """Merge a history of shorter bars into the bars of this grid, and drop the bars outside the sessions."""
        starts = self.starts_of(history.times)
        outside = np.isnat(starts)
        history = history.without(outside)
        times, firsts = np.unique(starts[~outside], return_index=True)
        return history.with_rows(times, merge_runs(history.values, firsts)) if len(times) else history

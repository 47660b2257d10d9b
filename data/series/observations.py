"""This module holds the dated values or events of a series, and finds the row on which each becomes known."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from data.history import DAY, TIME, Floats, Positions, Selection, Times, label
from data.timeline import Timeline

MARKET = ""  # stands in place of a symbol, for observations that hold for every symbol
ALWAYS, NEVER = np.array(["1700-01-01", "2300-01-01"], TIME)
_DAY = np.timedelta64(1, "D")
_RECENT_DATES = 120  # the usual gap between dates is judged from this many
_PATIENCE = 1.5  # a series is stale after this many times a long gap between its recent dates
_LONG_WEEKEND = 4  # days. A shorter gap never makes a series stale


class SymbolObservations(NamedTuple):
    """One symbol's observations, in the order of their dates."""

    days: Times  # the date of each, at midnight
    times: Times  # with the time of day if the source has one, and otherwise the same as `days`
    values: Floats  # 1 for an event
    seen: Times  # the first bar on which a paper account knew each observation; ALWAYS in a backtest
    withdrawn: Times  # the first bar on which a paper account knew that it was called off; NEVER in a backtest

    @classmethod
    def of(cls, times: Times, values: Floats, days: Times | None = None) -> SymbolObservations:
        """Make observations that no paper account has seen yet. `days` defaults to the dates of the `times`."""
        days = (times.astype(TIME, copy=False).view(np.int64) // DAY * DAY).view(TIME) if days is None else days
        return cls(days, times, values, np.broadcast_to(ALWAYS, len(times)), np.broadcast_to(NEVER, len(times)))

    def take(self, which: Selection) -> SymbolObservations:
        """Return some of the observations."""
        return SymbolObservations._make(column[which] for column in self)

    def joined(self, *others: SymbolObservations) -> SymbolObservations:
        """Return this symbol's record with more observations added, such as newly published ones, sorted by time."""
        both = SymbolObservations._make(map(np.concatenate, zip(self, *others, strict=True)))
        return both.take(np.argsort(both.times, kind="stable"))


@dataclass(frozen=True, eq=False)
class Observations:
    """A series as it was read, before it is put on any timeline."""

    records: Mapping[str, SymbolObservations]  # by symbol, or the one record of the MARKET
    delay: int = 1  # days from a date to the first close at which its value is known
    ahead: int = 0  # days for which the dates are known in advance
    timed: bool = False  # the times of day count, among intraday bars
    events: bool = False  # the table has dates but no numbers
    in_prices: bool = False  # a column of a price file, which is known with its own bar
    unit: str | None = None  # "percent" or "fraction", where that is clear, should it serve as a rate
    stale_after: int | None = None  # days without a new date after which the series is reported as stale
    doubt: str = ""  # a warning, if its values may be seen too soon
    source: str = ""

    def rows(self, record: SymbolObservations, timeline: Timeline) -> Positions:
        """Return for each observation the first row by whose close it is known.

        An observation that is not yet known, or was withdrawn before it was known, gets the number of rows.
        """
        if self.in_prices:
            rows = timeline.times.searchsorted(record.times)
        elif self.timed and timeline.intraday and self.delay <= 1:
            # A time may be the start of a bar as long as ours, whose value is known only when ours closes.
            rows = timeline.times.searchsorted(record.times, "right" if self.delay else "left")
        else:
            # A figure that is known by the day's close is not known during the day.
            delay = max(self.delay, 1) if timeline.intraday and not (self.events and self.ahead) else self.delay
            rows = timeline.days.searchsorted(record.days + delay * _DAY)
        rows = np.maximum(rows, timeline.times.searchsorted(record.seen))
        return np.where(rows < timeline.times.searchsorted(record.withdrawn), rows, len(timeline.times))

    def announced(self, record: SymbolObservations, timeline: Timeline) -> Positions:
        """Return for each observation the first row on which its date is known.

        With `ahead`, that is before the date.
        """
        if not self.ahead:
            return self.rows(record, timeline)
        rows = timeline.days.searchsorted(record.days - self.ahead * _DAY)
        return np.maximum(rows, timeline.times.searchsorted(record.seen))

    def latest(self, record: SymbolObservations, timeline: Timeline) -> Floats:
        """Return for each row the newest value that was known by its close, or NaN if there is none."""
        newest = np.full(len(timeline.times) + 1, -1)
        valued = np.flatnonzero(~np.isnan(record.values))
        np.maximum.at(newest, self.rows(record, timeline)[valued], valued)
        return np.append(record.values, np.nan)[np.maximum.accumulate(newest[:-1])]

    def arrivals(self, record: SymbolObservations, timeline: Timeline) -> Floats:
        """Return 1 for each row on which an observation became known, and 0 for the other rows."""
        arrived = np.zeros(len(timeline.times) + 1)
        # What was known before the timeline began did not arrive on its first row.
        is_news = record.days + self.delay * _DAY >= timeline.days[0]
        arrived[self.rows(record, timeline)[is_news]] = 1
        return arrived[:-1]

    def upcoming(self, record: SymbolObservations, timeline: Timeline) -> Times:
        """Return for each row the nearest announced date that is not before the row's own date, or NEVER."""
        days = np.full(len(timeline.times), NEVER)
        starts = self.announced(record, timeline)
        ends = np.minimum(
            timeline.days.searchsorted(record.days, "right"), timeline.times.searchsorted(record.withdrawn)
        )
        for k in np.flatnonzero(starts < ends):
            days[starts[k] : ends[k]] = np.minimum(days[starts[k] : ends[k]], record.days[k])
        return days

    def extended(self, later: Observations) -> Observations:
        """Return this series with those observations of `later` that are newer than each symbol's last one."""
        records = dict(self.records)
        for symbol, record in later.records.items():
            if symbol in records and len(records[symbol].times):
                records[symbol] = records[symbol].joined(record.take(record.times > records[symbol].times[-1]))
            else:
                records[symbol] = record
        return replace(self, records=records)

    @cached_property
    def digest(self) -> str:
        """A checksum that tells this series from others in the log of trials.

        It covers the timing and only the first observations, so it stays the same as the file grows.
        """
        digest = hashlib.blake2b(repr((self.delay, self.ahead, sorted(self.records))).encode(), digest_size=8)
        for symbol in sorted(self.records):
            first = self.records[symbol].take(slice(32))
            digest.update(first.times.tobytes() + first.values.tobytes())
        return digest.hexdigest()


def staleness(observations: Observations, today: np.datetime64) -> str | None:
    """Return "ends on DATE" if a series is stale by `today`, and otherwise None.

    A series is stale after its `stale_after` days without a new date, or by default after far longer than usually
    passes between two of its dates.
    """
    days = np.unique(np.concatenate([np.empty(0, TIME), *(record.days for record in observations.records.values())]))
    if not len(days):
        return None
    limit: float | None = observations.stale_after
    if limit is None:
        if len(days) < 3:
            return None
        gaps = np.diff(days[-_RECENT_DATES:]) / _DAY
        longer_gap = gaps.max() if observations.events else np.quantile(gaps, 0.9)  # events come in seasons
        limit = observations.delay + max(_PATIENCE * longer_gap, _LONG_WEEKEND)
    return f"ends on {label(days[-1])}" if (today - days[-1]) / _DAY > limit else None

"""Turn timestamps as a source writes them into the times of bars: a session's date, or an intraday time in UTC."""

import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from data.history import Floats, Mask, Selection, Times
from data.times import DAY, FRIDAY, HOUR, MONDAY, SATURDAY, SUNDAY, Ints, weekdays
from sinnbot_runtime.errors import InputError

_SAYS_UTC = re.compile(r"(utc|gmt)(?!\s*[-+])", re.IGNORECASE)


class Timestamps(NamedTuple):
    """A source's column of dates or times."""

    clock: Times  # The times as they are written, with NaT for an empty cell.
    offset: Ints | None = None  # How many microseconds each time is ahead of UTC, if the source says.

    def take(self, rows: Selection) -> "Timestamps":
        return Timestamps(self.clock[rows], None if self.offset is None else self.offset[rows])


def are_midnights(times: Times) -> bool:
    """Whether no time has a time of day, so that all are plain dates."""
    clock = times.view(np.int64)
    return bool((clock // DAY * DAY == clock).all())  # This is far quicker than a remainder.


def is_intraday(stamps: Timestamps) -> bool:
    """Whether many days have more than one timestamp. Daily bars can have a time of day too, but only one each."""
    clock = stamps.clock.view(np.int64)
    return not are_midnights(stamps.clock) and _count_distinct(clock // DAY) < 0.75 * _count_distinct(clock)


def says_utc(header: str, stamps: Timestamps) -> ZoneInfo | None:
    """Return the zone UTC if the times have no offset and their column's name says UTC or GMT, or else None."""
    return ZoneInfo("UTC") if stamps.offset is None and _SAYS_UTC.search(header) else None


def in_zone(stamps: Timestamps, zone: ZoneInfo, source: str) -> Timestamps:
    """Apply the user's `zone` to timestamps. Times without an offset get the zone's, and plain dates stay as they are.

    Times with an offset become plain dates if they are all midnights in the zone.
    """
    if stamps.offset is not None:
        utc = utc_times(stamps)
        local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
        if are_midnights(local):
            return Timestamps(local)
        # Times that are written in UTC hide that a market lies east of it, which `trading_dates` needs to know.
        offset = (local - utc).view(np.int64)
        return Timestamps(local, offset) if not stamps.offset.any() and offset.min() > 0 else stamps
    clock = pd.DatetimeIndex(stamps.clock)
    if clock.is_normalized:
        return stamps
    # When the clocks go back an hour comes twice, and only the order of the rows says which is which.
    is_earlier = ~clock.duplicated("first" if clock[0] <= clock[-1] else "last")
    zoned = clock.tz_localize(zone, ambiguous=is_earlier, nonexistent="NaT")
    if zoned.hasnans:
        raise InputError(f"{source}: there is no {clock[zoned.isna()][0]} in {zone}. Is that the right --zone?")
    return Timestamps(stamps.clock, (stamps.clock - zoned.tz_convert(None).to_numpy()).view(np.int64))


def utc_times(stamps: Timestamps) -> Times:
    """Return the times in UTC, or as they are written if their offsets are not known."""
    return stamps.clock if stamps.offset is None else stamps.clock - stamps.offset


def trading_dates(stamps: Timestamps, traded: Mask) -> Times:
    """Return the session's date for each daily or longer bar, even if it is stamped on the day before or after.

    The weekdays show such a shift. Rows that are not `traded` may only fill a weekend, so they are not counted.
    """
    hour = _hour_of_day(stamps.clock)
    dates = stamps.clock - stamps.clock.view(np.int64) % DAY
    # Midnight east of Greenwich, and the evening start of a session, lie on the day before. Markets that do
    # trade from Sunday to Thursday are east of Greenwich too, and have closed by their evening.
    is_east = stamps.offset is not None and (stamps.offset > 0).any()
    is_evening = hour >= (10 if not is_east and _could_be_eastern_midnight(hour) else 20)
    is_morning = hour < 10
    evenings = np.bincount(weekdays(dates[is_evening & traded]), minlength=7)
    mornings = np.bincount(weekdays(dates[is_morning & traded]), minlength=7)
    is_londons_midnight = np.isin(hour, (0, 23)).all() and np.count_nonzero(hour == 0) > 1  # 23:00 UTC in summer
    if evenings[SUNDAY] > 4 * evenings[FRIDAY] or is_londons_midnight:
        return dates + is_evening * DAY
    if (hour >= (20 if is_east else 10)).all() and _are_eves_of_months(dates, hour):
        return dates + DAY
    if mornings[SATURDAY] > 2 + 4 * mornings[MONDAY] and mornings[FRIDAY]:
        return dates - is_morning * DAY  # Each bar is stamped at its close, on a clock further east.
    return dates


def could_open_next_day(stamps: Timestamps) -> bool:
    """Whether all daily bars are stamped at an hour that is midnight further east, and so may be the next day's.

    In a market that trades on all seven days, the weekdays cannot show whether they are.
    """
    hour = _hour_of_day(stamps.clock)
    return bool(((hour >= 10) & (hour % 0.5 == 0)).all())


def _could_be_eastern_midnight(hour: Floats) -> bool:
    """Whether daily bars that are stamped at these hours in UTC could be stamped at midnight in a market further east.

    If so, each belongs to the next date. Markets in the Gulf close by 12:00, so earlier hours count only as the pair of
    New Zealand's summer and winter.
    """
    late = hour[hour >= 10]
    return bool(np.count_nonzero(late % 0.5) <= len(late) / 2 and ((late >= 13).any() or {11, 12} <= set(late)))


def _are_eves_of_months(dates: Times, hour: Floats) -> bool:
    """Whether all bars are stamped on a month's last day, even on weekends, at an hour that is midnight somewhere.

    No month closes on a weekend, so each such bar belongs to the next month.
    """
    is_round_hour = (hour % 0.25 == 0).all()
    return bool(is_round_hour and (weekdays(dates) >= SATURDAY).any() and pd.DatetimeIndex(dates).is_month_end.all())


def _hour_of_day(times: Times) -> Floats:
    return times.view(np.int64) % DAY / HOUR


def _count_distinct(values: Ints) -> int:
    """Count the different values. On values that are already in order, this is far quicker than `np.unique`."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(values, kind="stable"))))

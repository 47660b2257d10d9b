"""From time stamps as a source writes them to the times of bars."""

import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import DAY, TIME, Times
from data.times import FRIDAY, HOUR, MONDAY, SATURDAY, SUNDAY, weekdays
from data.times import session_dates as session_dates
from sinnbot_runtime.errors import InputError

_SAYS_UTC = re.compile(r"(utc|gmt)(?!\s*[-+])", re.IGNORECASE)


class Timestamps(NamedTuple):
    clock: Times  # as written; NaT where there is none
    offset: NDArray[np.int64] | None = None  # microseconds ahead of UTC, if the source says

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Timestamps":
        return Timestamps(self.clock[rows], None if self.offset is None else self.offset[rows])


def are_midnights(times: Times) -> bool:
    clock = times.view(np.int64)
    return bool((clock // DAY * DAY == clock).all())  # far quicker than a remainder


def is_intraday(stamps: Timestamps) -> bool:
    clock = stamps.clock.view(np.int64)
    return not are_midnights(stamps.clock) and _distinct(clock // DAY) < 0.75 * _distinct(clock)


def says_utc(header: str, stamps: Timestamps) -> ZoneInfo | None:
    """UTC, if the header of stamps without an offset names it."""
    return ZoneInfo("UTC") if stamps.offset is None and _SAYS_UTC.search(header) else None


def in_zone(stamps: Timestamps, zone: ZoneInfo, source: str) -> Timestamps:
    """With the offsets of `zone`, if the source gave none. Daily stamps that are its midnights become its dates."""
    clock = pd.DatetimeIndex(stamps.clock)
    if stamps.offset is not None:
        utc = utc_times(stamps)
        local = pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None)
        if local.is_normalized:
            return Timestamps(local.to_numpy())
        # UTC hides that a market lies east of it, which decides what its afternoon stamps mean.
        offset = (local.to_numpy() - utc).view(np.int64)
        is_hidden = not stamps.offset.any() and offset.min() > 0
        return Timestamps(local.to_numpy(), offset) if is_hidden else stamps
    if clock.is_normalized:
        return stamps
    # When the clocks go back an hour comes twice, and only the order of the rows says which is which.
    step = 1 if clock[0] <= clock[-1] else -1
    is_first = ~clock[::step].duplicated()[::step]
    zoned = clock.tz_localize(zone, ambiguous=is_first, nonexistent="NaT")
    if zoned.hasnans:
        raise InputError(f"{source}: there is no {clock[zoned.isna()][0]} in {zone}. Is that the right --zone?")
    return Timestamps(stamps.clock, (stamps.clock - zoned.tz_convert(None).to_numpy()).view(np.int64))


def utc_times(stamps: Timestamps) -> Times:
    """As written, if the zone is not known."""
    return stamps.clock if stamps.offset is None else (stamps.clock.view(np.int64) - stamps.offset).view(TIME)


def trading_dates(stamps: Timestamps, traded: NDArray[np.bool_]) -> Times:
    """The dates of daily and slower bars. Rows that are not `traded` only fill a weekend, and show nothing."""
    clock = stamps.clock.view(np.int64)
    days = clock // DAY
    since_midnight = clock - days * DAY  # far quicker than a remainder
    if not since_midnight.any():
        return stamps.clock
    hour = since_midnight / HOUR
    # Midnight east of Greenwich, and the evening start of a session, lie on the day before. Markets that do
    # trade from Sunday to Thursday are east of it too, and have closed by their evening.
    east = stamps.offset is not None and bool((stamps.offset > 0).any())
    eve = hour >= (10 if not east and _could_be_midnight(hour) else 20)
    on_eve, before_dawn = (np.bincount(weekdays(stamps.clock[rows & traded]), minlength=7) for rows in (eve, hour < 10))
    in_summer_only = np.isin(hour, (0, 23)).all() and np.count_nonzero(hour == 0) > 1  # London's midnight
    if on_eve[SUNDAY] > 4 * on_eve[FRIDAY] or in_summer_only:
        days = days + eve
    elif (hour >= (20 if east else 10)).all() and _on_eves_of_months(stamps.clock, hour):
        days = days + 1
    elif before_dawn[SATURDAY] > 2 + 4 * before_dawn[MONDAY] and before_dawn[FRIDAY]:
        days = days - (hour < 10)  # stamped as each day ended, on a clock further east
    return (days * DAY).view(TIME)


def could_open_next_day(stamps: Timestamps, dates: Times) -> bool:
    """Whether bars that kept their dates are stamped at a far midnight. Without weekends, nothing shows if so."""
    clock = stamps.clock.view(np.int64)
    hour = (clock - dates.view(np.int64)) / HOUR  # below 0 or from 24, for a bar that was moved
    return bool(10 <= hour.min() <= hour.max() < 24 and (hour * 2 % 1 == 0).all())


def _could_be_midnight(hour: NDArray[np.float64]) -> bool:
    """Further east, on the clock of Greenwich. The Gulf closes by 12:00, so New Zealand must show its summer too."""
    late = hour[hour >= 10]
    if np.count_nonzero(late * 2 % 1) > len(late) / 2:
        return False
    return bool((late >= 13).any() or {11, 12} <= set(late.tolist()))


def _on_eves_of_months(clock: Times, hour: NDArray[np.float64]) -> bool:
    """Each on a month's last day, weekends too, at an hour that is midnight somewhere: no close is dated so."""
    morrow = clock.astype("datetime64[D]") + 1
    at_midnight = (hour * 4 % 1 == 0).all()
    on_weekends = (weekdays(clock) >= SATURDAY).any()
    return bool(at_midnight and on_weekends and (morrow == morrow.astype("datetime64[M]")).all())


def _distinct(values: NDArray[np.int64]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values, kind="stable"))))

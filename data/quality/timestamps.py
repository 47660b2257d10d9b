"""From time stamps as a source writes them to the times of bars."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import DAY, TIME, Times

_FRIDAY, _SUNDAY = 1, 3  # days since 1970-01-01, modulo 7
_MINUTE = DAY // 1440
_NIGHT = 270 * _MINUTE  # a shorter pause is lunch, or the step between bars


class Timestamps(NamedTuple):
    clock: Times  # as written; NaT where there is none
    offset: NDArray[np.int64] | None = None  # microseconds ahead of UTC, if the source says

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Timestamps":
        return Timestamps(self.clock[rows], None if self.offset is None else self.offset[rows])


def bar_times(stamps: Timestamps) -> Times:
    """One symbol's times: the trading date for daily and slower bars, otherwise UTC if the zone is known."""
    clock = stamps.clock.view(np.int64)
    days = clock // DAY
    if (days * DAY == clock).all():
        return stamps.clock
    if _distinct(days) < 0.75 * _distinct(clock):
        return stamps.clock if stamps.offset is None else (clock - stamps.offset).view(TIME)
    if stamps.offset is not None and not stamps.offset.any():
        # Midnight east of Greenwich is the day before in UTC, which shows as a week from Sunday to Thursday.
        late = clock % DAY >= DAY * 10 // 24
        weekdays = np.bincount(days[late] % 7, minlength=7)
        if weekdays[_SUNDAY] > 4 * weekdays[_FRIDAY]:
            days = days + late
    return (days * DAY).view(TIME)


def session_dates(times: Times) -> Times:
    """The date of each bar's session. In UTC, New York's evening and Sydney's morning lie across midnight."""
    clock = times.view(np.int64)
    minutes = np.unique(clock % DAY // _MINUTE) * _MINUTE
    if len(minutes) > 1:
        pauses = np.diff(minutes, append=minutes[0] + DAY)
        if pauses.max() >= _NIGHT and pauses.max() > pauses[-1]:
            night = minutes[pauses.argmax()] + pauses.max() // 2
            clock = clock - night + (DAY if night >= DAY // 2 else 0)
    return clock.view(TIME).astype("datetime64[D]")


def _distinct(values: NDArray[np.int64]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values, kind="stable"))))

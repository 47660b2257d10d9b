"""From time stamps as a source writes them to the times of bars."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import DAY, TIME, Times

_FRIDAY, _SUNDAY = 1, 3  # days since 1970-01-01, modulo 7


class Stamps(NamedTuple):
    clock: Times  # as written; NaT where there is none
    offset: NDArray[np.int64] | None = None  # microseconds ahead of UTC, if the source says

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Stamps":
        return Stamps(self.clock[rows], None if self.offset is None else self.offset[rows])


def bar_times(stamps: Stamps) -> Times:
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


def _distinct(values: NDArray[np.int64]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values, kind="stable"))))

"""The only source of the time, so that tests can run years in seconds; and how times are written in the log."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `paper status` does without NumPy
    import numpy as np

NEVER = datetime(9999, 1, 1, tzinfo=UTC)


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def instant(moment: datetime) -> str:
    """A moment in UTC, in a form that sorts as text and that SQLite's date functions read."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def stamp(bar_time: "np.datetime64") -> str:
    """A bar's time, which has no zone: just the date, at midnight."""
    return str(bar_time.astype("datetime64[us]")).removesuffix(".000000").removesuffix("T00:00:00")

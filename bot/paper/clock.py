"""This module has the daemon's clock, and formats times as the trade log stores them."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `paper status` does without NumPy
    import numpy as np

NEVER = datetime(9999, 1, 1, tzinfo=UTC)


class Clock:
    """The daemon's only source of the time. Tests put another in its place, to run years in seconds."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def instant(moment: datetime) -> str:
    """Format a moment in UTC for the trade log, in a form that sorts as text and that SQLite's functions read."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def stamp(bar_time: "np.datetime64") -> str:
    """Format a bar's time for the trade log. It has no zone, and at midnight it is just the date."""
    return str(bar_time.astype("datetime64[us]")).removesuffix(".000000").removesuffix("T00:00:00")

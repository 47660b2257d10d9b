"""This module lists the feeds that a ticker's bars can come from, and parses `--feed` and `--interval`."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from sinnbot_runtime.errors import InputError, unknown_name_error

Source = str | os.PathLike[str]  # a file, a folder or a ticker
Sleep = Callable[[float], object]  # pauses for some seconds between requests, as `time.sleep` does


class VendorFeed(NamedTuple):
    """One choice of `--feed`: a vendor, and which of its prices to take."""

    vendor: str
    folder: str  # its folder in the price store. Feeds with the same prices share a folder
    tape: str = ""  # Alpaca's name for the exchanges whose trades make the bars
    delay: int = 0  # minutes by which it trails the market


YAHOO = VendorFeed("Yahoo", "yahoo")
FEEDS = {
    "yahoo": YAHOO,
    "alpaca": VendorFeed("Alpaca", "alpaca", "sip", 15),
    "alpaca-iex": VendorFeed("Alpaca", "alpaca-iex", "iex"),
    "alpaca-realtime": VendorFeed("Alpaca", "alpaca", "sip"),
}


class VendorError(InputError):
    """A vendor gave no bars. If `may_pass` is true the fault may be temporary, so asking again can help."""

    def __init__(self, message: str, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass


def is_temporary(error: InputError) -> bool:
    """Whether a download failed for a reason that asking again can mend, such as an outage or a rate limit."""
    return isinstance(error, VendorError) and error.may_pass


def feed_named(name: str | None) -> VendorFeed:
    """Return the feed that `--feed` names, or Yahoo if it names none."""
    if name is not None and name not in FEEDS:
        raise unknown_name_error("--feed", str(name), FEEDS)
    return FEEDS[name or "yahoo"]


def minutes_in(interval: str | None) -> int | None:
    """Return the minutes in a bar of an `--interval` such as 5m or 1h, or None for daily bars."""
    if interval in (None, "1d"):
        return None
    if interval == "1h":
        return 60
    if not re.fullmatch(r"([1-9]|[1-5][0-9]|60)m", str(interval)):
        raise InputError(f"--interval is 1d, or 1 to 60 minutes written like 5m, not {interval!r}.")
    return int(str(interval)[:-1])

"""Where a ticker's bars can come from, and how long they can be."""

import os
import re
from typing import NamedTuple

from sinnbot_runtime.errors import InputError, unknown_name_error

Source = str | os.PathLike[str]  # a file, a folder or a ticker


class VendorFeed(NamedTuple):
    vendor: str
    folder: str  # in the store. Feeds with the same prices share one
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
    """A vendor gave no bars. If it `may_pass`, asking again can help."""

    def __init__(self, message: str, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass


def feed_named(name: str | None) -> VendorFeed:
    if name is not None and name not in FEEDS:
        raise unknown_name_error("--feed", str(name), FEEDS)
    return FEEDS[name or "yahoo"]


def minutes_in(interval: str | None) -> int | None:
    """The length of an intraday bar, or None for a daily one."""
    if interval in (None, "1d"):
        return None
    if interval == "1h":
        return 60
    if not re.fullmatch(r"([1-9]|[1-5][0-9]|60)m", str(interval)):
        raise InputError(f"--interval is 1d, or 1 to 60 minutes written like 5m, not {interval!r}.")
    return int(str(interval)[:-1])

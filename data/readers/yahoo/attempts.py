"""A small cache file records when each ticker was last asked of Yahoo, by any process.

The file only decides which tickers are asked for and in what order, so losing it loses no prices.
"""

import contextlib
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.folders import cache_folder


class Attempt(NamedTuple):
    """The last request for a ticker."""

    at: float = 0.0  # When it was made, in seconds since 1970. The default stands for a ticker never asked for.
    answered: bool = False  # Whether Yahoo sent bars, or a refusal that asking again would not change.
    error: str = ""


def read(minutes: int | None) -> dict[str, Attempt]:
    """Return each ticker's last request to Yahoo for bars of this length. One not on record gets the default."""
    attempts: dict[str, Attempt] = defaultdict(Attempt)
    with contextlib.suppress(OSError, ValueError, TypeError):
        for ticker, at, answered, error in json.loads(_path(minutes).read_bytes()):
            attempts[ticker] = Attempt(float(at), answered, error)
    return attempts


def add(attempts: dict[str, Attempt], minutes: int | None) -> None:
    """Record the latest request to Yahoo for each of these tickers. A failure to write is ignored."""
    listed = [(ticker, *attempt) for ticker, attempt in (read(minutes) | attempts).items()]
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with replacing(_path(minutes)) as draft:
            draft.write_text(json.dumps(listed))


def _path(minutes: int | None) -> Path:
    """Return the cache file that records when each ticker was last asked of Yahoo, so that none is asked too often.

    Each length of intraday bar has its own file. `minutes` is None for daily bars.
    """
    return cache_folder() / (f"yahoo-attempts-{minutes}m.json" if minutes else "yahoo-attempts.json")

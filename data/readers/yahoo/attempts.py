"""A small cache file records when each ticker was last asked of Yahoo, by any process.

The file only decides which tickers are asked for and in what order, so losing it loses no prices.
"""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.folders import cache_folder


class Attempt(NamedTuple):
    """The last request for a ticker."""

    at: float  # When it was made, in seconds since 1970.
    answered: bool  # Whether Yahoo sent bars, or a refusal that asking again would not change.
    error: str = ""


NEVER = Attempt(0.0, False)


def read(minutes: int | None) -> dict[str, Attempt]:
    """Return each ticker's last attempt for bars of this length. A missing or damaged file counts as empty."""
    try:
        listed = json.loads(_path(minutes).read_bytes())
        return {ticker: Attempt(float(at), bool(answered), str(error)) for ticker, at, answered, error in listed}
    except (OSError, ValueError, TypeError):
        return {}


def add(attempts: dict[str, Attempt], minutes: int | None) -> None:
    """Record new attempts in place of the same tickers' earlier ones. A failure to write is ignored."""
    listed = [(ticker, *attempt) for ticker, attempt in (read(minutes) | attempts).items()]
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with replacing(_path(minutes)) as draft:
            draft.write_text(json.dumps(listed))


def _path(minutes: int | None) -> Path:
    """Return the file of attempts for intraday bars of this length, or for daily bars if `minutes` is None."""
    return cache_folder() / (f"yahoo-attempts-{minutes}m.json" if minutes else "yahoo-attempts.json")

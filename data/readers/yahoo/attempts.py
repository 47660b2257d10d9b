"""When each ticker was last asked for, by any process. It only steers the asking, so losing it loses no prices."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.folders import cache_folder


class Attempt(NamedTuple):
    at: float  # seconds since 1970
    answered: bool  # with bars, or with a refusal that asking again would not change
    error: str = ""


NEVER = Attempt(0.0, False)


def read(minutes: int | None) -> dict[str, Attempt]:
    try:
        listed = json.loads(_path(minutes).read_bytes())
        return {ticker: Attempt(float(at), bool(answered), str(error)) for ticker, at, answered, error in listed}
    except (OSError, ValueError, TypeError):
        return {}


def add(attempts: Mapping[str, Attempt], minutes: int | None) -> None:
    if not attempts:
        return
    listed = [(ticker, *attempt) for ticker, attempt in {**read(minutes), **attempts}.items()]
    with contextlib.suppress(OSError):
        _path(minutes).parent.mkdir(parents=True, exist_ok=True)
        with replacing(_path(minutes)) as draft:
            draft.write_text(json.dumps(listed))


def _path(minutes: int | None) -> Path:
    """Daily bars, and intraday ones of each length, have their own."""
    return cache_folder() / (f"yahoo-attempts-{minutes}m.json" if minutes else "yahoo-attempts.json")

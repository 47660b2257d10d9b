"""A dated table of deposits and withdrawals. In a run's rules it stands as text: `2024-01-15=500,2024-06-03=-20`."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.files.dated import read_dated
from data.options import Options
from data.timeline import parse_time
from sinnbot_runtime.errors import InputError

_WRITTEN = re.compile(r"\s*\d{4}-\d\d-\d\d\s*=")


def as_text(table: Any) -> str:
    """From that text, a file with a date and an amount on each row, a Series by date, or a mapping."""
    pairs: list[tuple[Any, Any]]
    if isinstance(table, str) and _WRITTEN.match(table):
        pairs = [item.partition("=")[::2] for item in table.split(",")]
    elif isinstance(table, pd.Series | Mapping):
        pairs = list(table.items())
    elif isinstance(table, str | Path):
        pairs = _read(Path(table).expanduser())
    else:
        raise InputError(f"deposits must be a file, a Series by date or a mapping, not a {type(table).__name__}.")
    return ",".join(sorted(_checked(day, amount) for day, amount in pairs))


def parse_deposits(text: str | None) -> list[tuple[np.datetime64, float]]:
    pairs = (item.split("=") for item in text.split(",")) if text else ()
    return [(np.datetime64(day), float(amount)) for day, amount in pairs]


def _checked(day: Any, amount: Any) -> str:
    try:
        number = float(amount)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) <= 1e12:
        raise InputError(f"The deposit of {day} must be a number, not {amount!r}.")
    return f"{parse_time(day):%Y-%m-%d}={number:.2f}".removesuffix(".00")


def _read(path: Path) -> list[tuple[Any, Any]]:
    """The amounts are the first column of numbers."""
    table = read_dated(path, Options())
    if not table.numbers:
        raise InputError(f"{path} has no deposits: it needs a date and an amount on each line.")
    amounts = next(iter(table.numbers.values()))
    if np.isinf(amounts).any():
        raise InputError(f"{table.rows.where(int(np.isinf(amounts).argmax()))}: that is not an amount.")
    given = ~np.isnan(amounts)
    return list(zip(table.stamps.clock[given], amounts[given], strict=True))

"""A dated table of deposits and withdrawals. In a run's rules it stands as text: `2024-01-15=500,2024-06-03=-20`."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.bars import parse_time
from data.files.dates import read_unordered_dates
from data.files.numbers import Column, read_numbers
from data.files.schema import SEPARATORS, split
from data.files.text import texts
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
    """Of the first two columns, on the lines that have a number in both."""
    with texts(path) as sheets:
        sheets[0].stream.seek(0)
        lines = sheets[0].stream.read().splitlines()
    for separator in SEPARATORS:
        rows = {number: split(line, separator) for number, line in enumerate(lines, start=1)}
        rows = {n: row for n, row in rows.items() if len(row) > 1 and re.search(r"\d", row[0]) and any(row[1:])}
        if rows:
            break
    else:
        raise InputError(f"{path} has no deposits: it needs a date and an amount on each line.")

    def where(k: int) -> str:
        return f"{path}, line {list(rows)[k]}"

    if len({len(row) for row in rows.values()}) > 1:
        raise InputError(
            f"{path}: its lines differ in length. A number with {separator!r} in it needs quotation marks."
        )
    days = read_unordered_dates([row[0] for row in rows.values()], None, where)
    cells = Column(np.array([row[1] for row in rows.values()], object))
    amounts = read_numbers({1: cells}, set(), None, separator == ",", where)[1]
    if not np.isfinite(amounts).all():
        bad = int(np.isfinite(amounts).argmin())
        raise InputError(f"{where(bad)}: {list(rows.values())[bad][1]!r} is not an amount.")
    return list(zip(days, amounts, strict=True))

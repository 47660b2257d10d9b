"""This module reads a dated table of deposits and withdrawals.

A run's rules hold the table as text, such as `2024-01-15=500,2024-06-03=-20`.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.history import Floats, some
from data.options import Options, number_or_nan
from data.readers.files.dated import DatedTable, read_dated
from data.timeline import parse_time
from sinnbot_runtime.errors import InputError

_Pairs = Iterable[tuple[Any, Any]]  # dates and amounts, not yet checked

_WRITTEN = re.compile(r"\s*\d{4}-\d\d-\d\d\s*=")
_NOTE = re.compile(r"(note|comment|memo|remark)s?", re.IGNORECASE)


def as_text(table: Any, options: Options | None = None) -> str:
    """Return deposits as text, given such text, a file with a date and an amount on each row, or amounts by date.

    `options` settle how the file's dates and numbers are read.
    """
    pairs: _Pairs
    if isinstance(table, str) and _WRITTEN.match(table):
        pairs = [item.partition("=")[::2] for item in table.split(",")]
    elif isinstance(table, pd.Series | Mapping):
        pairs = table.items()
    elif isinstance(table, str | Path):
        pairs = _read(table, options or Options())
    else:
        raise InputError(f"deposits must be a file, a Series by date or a mapping, not a {type(table).__name__}.")
    return ",".join(sorted(_checked(day, amount) for day, amount in pairs))


def parse_deposits(text: str | None) -> list[tuple[np.datetime64, float]]:
    """Return the date and amount of each deposit in a text that `as_text` wrote. A withdrawal is negative."""
    pairs = (item.split("=") for item in text.split(",")) if text else ()
    return [(np.datetime64(day), float(amount)) for day, amount in pairs]


def _checked(day: Any, amount: Any) -> str:
    """Write one deposit as `DATE=AMOUNT`, to the cent. A bad date or amount is refused."""
    number = number_or_nan(amount)
    if not abs(number) <= 1e12:
        raise InputError(f"The deposit of {day} must be a number, not {amount!r}.")
    return f"{parse_time(day):%Y-%m-%d}={number:.2f}".removesuffix(".00")


def _read(path: str | Path, options: Options) -> _Pairs:
    """Return the date and amount on each row of a file of deposits.

    A row that lacks either is refused, unless it holds the total of the others.
    """
    table = read_dated(path, options, is_complete=True)
    name, amounts = _amounts(table)
    if not (is_amount := np.isfinite(amounts)).all():
        raise _no_amount(table, int(is_amount.argmin()))
    if len(table.undated):
        totals, _ = table.undated.numbers(table.rows.names.index(name))
        if not (is_total := np.abs(totals - amounts.sum()) < 0.005).all():
            where = table.undated.where(int(is_total.argmin()))
            raise InputError(f"{where}: the row has no date that can be read, and is not the total of the others.")
    return zip(table.stamps.clock, amounts, strict=True)


def _amounts(table: DatedTable) -> tuple[str, Floats]:
    """Return the name and values of the one column of amounts. Refuse a table if another could change their meaning."""
    numbers = table.filled_numbers
    words = [name for name in table.words if not _NOTE.fullmatch(name)]
    if not numbers:
        raise _no_amount(table, 0)
    (name, amounts), *others = numbers.items()
    # Unless some amount is negative, the direction may be in a heading, or in a column such as Type.
    lacks_signs = not (amounts < 0).any() and (words or "withdraw" in name.lower())
    if others or lacks_signs or "balance" in name.lower():
        raise InputError(
            f"{table.source} does not make clear what was paid in or out: it has {some([*numbers, *words])}. "
            "Keep only a date and an amount on each line, and write a withdrawal as a negative amount."
        )
    return name, amounts


def _no_amount(table: DatedTable, row: int) -> InputError:
    """Return the error for a row without a readable amount. It quotes the row, to show a sign that was garbled."""
    rows = table.rows
    cells = [rows.cell(row, i) for i, name in enumerate(rows.names) if name != table.date_name]
    if not (written := " ".join(filter(None, cells))):
        return InputError(f"{rows.where(row)}: the amount is missing.")
    return InputError(
        f"{rows.where(row)}: no amount can be read in {written[:60]!r}. Write a plain number, without a currency sign."
    )

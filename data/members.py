"""Members by date: who was in an index, or on a watch list, on each day."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from data.columns import field_of, plain, symbol_key
from data.history import TIME, Times
from data.options import Options
from data.quality.timestamps import session_dates
from data.readers.files.spelling.cells import as_texts, is_empty
from data.readers.files.spelling.dates import not_a_date, read_dates
from data.readers.files.table import Table, TableKind, read_table
from sinnbot_runtime.errors import InputError

_NAMES = {
    "start": "start startdate datestart begin from fromdate validfrom since added dateadded joined entry in",
    "end": "end enddate dateend to todate validto until removed dateremoved left exit out",
}
_STILL_IN = ("present", "current", "now", "nat", "9999")  # databases write 9999-12-31
_DAY = np.timedelta64(1, "D")
_NEVER = np.datetime64("9999-12-31", "D")


class Spell(NamedTuple):
    """One unbroken time as a member."""

    symbol: str  # as the list writes it
    start: np.datetime64  # the first day in
    end: np.datetime64  # the first day out; far in the future if there is none


@dataclass(frozen=True)
class Members:
    """A list of members, which can answer for any times and symbols."""

    source: str
    spells: tuple[Spell, ...]

    def at(self, times: Times | pd.DatetimeIndex, symbols: Sequence[str]) -> NDArray[np.bool_]:
        """`time × symbol`, for rising times. An intraday bar goes by the date of its session."""
        days = session_dates(np.asarray(times, dtype=TIME))
        columns: dict[str, list[int]] = {}
        for j, symbol in enumerate(symbols):
            columns.setdefault(symbol_key(symbol), []).append(j)
        members = np.zeros((len(days), len(symbols)), dtype=bool, order="F")
        for symbol, start, end in self.spells:
            members[days.searchsorted(start) : days.searchsorted(end), columns.get(symbol_key(symbol), [])] = True
        return members

    def without_prices(self, times: Times | pd.DatetimeIndex, symbols: Sequence[str]) -> list[str]:
        """Those who were members between the first and last of `times`, and are not among `symbols`."""
        first, last = session_dates(np.asarray(times, dtype=TIME))[[0, -1]]
        priced = set(map(symbol_key, symbols))
        listed = {symbol_key(symbol): symbol for symbol, start, end in self.spells if start <= last and first < end}
        return sorted(symbol for key, symbol in listed.items() if key not in priced)


MembersSource = str | os.PathLike[str] | pd.DataFrame | Members


def read_members(source: MembersSource, date_order: str | None = None) -> Members:
    """From a file or a frame with the columns symbol, start and end. `end` is the first day out, or empty."""
    if isinstance(source, Members):
        return source
    kind = TableKind(lambda names, _: len(_columns(names)) == 3, "list of members, with the header symbol,start,end")
    return read_table(source, "The list of members", Options(date_order=date_order), kind, _members)


def _members(table: Table) -> Members:
    columns = _columns(table.names if table.headers or len(table.names) != 3 else ["symbol", "start", "end"])
    if len(columns) < 3:
        raise InputError(f"{table.source} needs the header symbol,start,end. It has {', '.join(table.names[:12])}.")
    rows = zip(*map(as_texts, table.columns), strict=True)
    table = table.take(np.array([_is_spell(list(row), table.names) for row in rows]))
    if not len(table):
        raise InputError(f"{table.source} lists no members.")
    codes, symbols = table.symbols(columns["symbol"])
    # Starts and ends are read as one column, because either may settle whether the day or the month comes first.
    texts = as_texts(table.columns[columns["start"]]) + as_texts(table.columns[columns["end"]])
    order = table.options.date_order
    days = read_dates(pa.chunked_array([texts]), order, lambda k: table.where(k % len(table)), in_sequence=False).clock
    spells = []
    for row, (start, end) in enumerate(days.astype("datetime64[D]").reshape(2, -1).T):
        symbol = symbols[codes[row]]
        start_text, end_text = texts[row], texts[row + len(table)]
        if is_empty(start_text):
            raise InputError(f"{table.where(row)}: {symbol[:40]} has no start date.")
        if is_empty(end_text) or end_text.lower().startswith(_STILL_IN) or end_text.endswith("9999"):
            end = _NEVER
        if np.isnat(start) or np.isnat(end):
            raise not_a_date(table.where(row), start_text if np.isnat(start) else end_text, order)
        if end < start:
            raise InputError(f"{table.where(row)}: {symbol} ends on {end}, before its start.")
        spells.append(Spell(symbol, start, end))
    return Members(table.source, _without_gaps_of_a_day(spells))


def _without_gaps_of_a_day(spells: list[Spell]) -> tuple[Spell, ...]:
    """Extend a spell to the next one if that starts a day later. Such a list gives the last day in as the end."""
    starts = {(symbol_key(symbol), start) for symbol, start, _ in spells}
    return tuple(
        Spell(symbol, start, end + _DAY if (symbol_key(symbol), end + _DAY) in starts else end)
        for symbol, start, end in spells
    )


def _is_spell(row: list[str], header: list[str]) -> bool:
    """Whether a row is meant as a member, and is not a blank line, a note or the header again."""
    filled = [cell for cell in row if any(map(str.isalnum, cell))]
    if not filled or row == header or row[0].startswith(("#", "```")):
        return False
    is_sentence = len(filled) == 1 and " " in row[0] and not any(mark in row[0] for mark in ";\t|\n")
    return not is_sentence


def _columns(header: list[str]) -> dict[str, int]:
    columns = {}
    if symbols := [i for i, name in enumerate(header) if field_of(name) == "symbol"]:
        columns["symbol"] = min(symbols, key=lambda i: plain(header[i]) == "name")  # a company's name comes last
    for field, names in _NAMES.items():
        if positions := [i for i, name in enumerate(header) if plain(name) in names.split()]:
            columns[field] = positions[0]
    return columns

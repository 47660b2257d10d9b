"""Members by date: who was in an index, or on a watch list, on each day."""

from __future__ import annotations

import csv
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.columns import field_of, plain, symbol_key
from data.files.disk import File
from data.files.schema import SEPARATORS, split
from data.files.spelling.dates import read_unordered_dates
from data.files.spelling.numbers import is_empty
from data.files.text import Text, from_frame, texts
from data.history import TIME, Times
from data.quality.timestamps import session_dates
from sinnbot_runtime.errors import InputError

_NAMES = {
    "start": "start startdate datestart begin from fromdate validfrom since added dateadded joined entry in",
    "end": "end enddate dateend to todate validto until removed dateremoved left exit out",
}
_STILL_IN = ("present", "current", "now", "nat", "9999")  # databases write 9999-12-31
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
    if isinstance(source, pd.DataFrame):
        return _read([from_frame(source)], "The frame of members", date_order)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Members come from a file or a DataFrame, not from a {type(source).__name__}.")
    file = File.at(Path(source).expanduser())
    with texts(file.name, file.read()) as sheets:
        return _read(sheets, str(source), date_order)


def _read(sheets: list[Text], source: str, date_order: str | None) -> Members:
    rows = list(_rows(sheets, source))
    if not rows:
        raise InputError(f"{source} lists no members.")
    dated = [(line, row[field]) for line, row in rows for field in ("start", "end") if row[field]]
    dates = read_unordered_dates([text for _, text in dated], date_order, lambda k: f"{source}, line {dated[k][0]}")
    day = dict(zip((text for _, text in dated), dates, strict=True))
    spells = []
    for line, row in rows:
        spell = Spell(row["symbol"], day[row["start"]], day.get(row["end"], _NEVER))
        if spell.end < spell.start:
            raise InputError(f"{source}, line {line}: {spell.symbol} ends on {spell.end}, before its start.")
        spells.append(spell)
    return Members(source, tuple(spells))


def _rows(sheets: list[Text], source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each spell's line, and its cells by field. Blank lines, notes and repeated headers are passed over."""
    text, separator, skip = _find_header(sheets, source)
    header = split(text.head[skip - 1], separator)
    columns = _columns(header)
    reader = csv.reader(itertools.islice(text.open(), skip, None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        line = skip + reader.line_num
        row = {field: cells[i].strip() if i < len(cells) else "" for field, i in columns.items()}
        filled = [cell.strip() for cell in cells if cell.strip()]
        if (
            not any(map(str.isalnum, "".join(filled)))
            or filled[0].startswith(("#", "```"))
            or _columns(cells) == columns
        ):
            continue
        if len(filled) == 1 and " " in filled[0] and not any(mark in filled[0] for mark in ";\t|"):
            continue
        if any("\n" in cell for cell in row.values()):
            first = line - sum(cell.rstrip("\n").count("\n") for cell in cells)
            raise InputError(f"{source}, line {first}: a quotation mark that is never closed.")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{source}, line {line}: more cells than the header has.")
        if not row["symbol"]:
            raise InputError(f"{source}, line {line}: the row has no symbol.")
        if is_empty(row["start"]):
            raise InputError(f"{source}, line {line}: {row['symbol'][:40]} has no start date.")
        if is_empty(row["end"]) or row["end"].lower().startswith(_STILL_IN) or row["end"].endswith("9999"):
            row["end"] = ""
        yield line, row


def _find_header(sheets: list[Text], source: str) -> tuple[Text, str, int]:
    """The sheet with the list, its separator, and the number of its header's line."""
    for text in sheets:
        for (n, line), separator in itertools.product(enumerate(text.head, start=1), SEPARATORS):
            if len(_columns(split(line, separator))) == 3:
                return text, separator, n
    first = next((line.strip()[:60] for text in sheets for line in text.head if line.strip()), "")
    raise InputError(f"{source}, line 1: a list of members needs the header symbol,start,end. It has {first!r}.")


def _columns(header: list[str]) -> Mapping[str, int]:
    columns = {}
    if symbols := [i for i, name in enumerate(header) if field_of(name) == "symbol"]:
        columns["symbol"] = min(symbols, key=lambda i: plain(header[i]) == "name")  # a company's name comes last
    for field, names in _NAMES.items():
        if positions := [i for i, name in enumerate(header) if plain(name) in names.split()]:
            columns[field] = positions[0]
    return columns

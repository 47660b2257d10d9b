"""This module reads a list of members from a file or a frame."""

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from data.columns import plain, symbol_key
from data.members import Members, MembersSource, Spell
from data.options import Options
from data.readers.files.columns import FieldColumns, field_of
from data.readers.files.spelling.cells import Line, as_texts, is_empty
from data.readers.files.spelling.dates import not_a_date, read_dates
from data.readers.files.table import Table, TableKind, read_table
from sinnbot_runtime.errors import InputError

_NAMES = {
    "start": "start startdate datestart begin from fromdate validfrom since added dateadded joined entry in",
    "end": "end enddate dateend to todate validto until removed dateremoved left exit out",
}
_STILL_IN = ("present", "current", "now", "nat", "9999")  # ends that mean none. Databases write 9999-12-31
_DAY = np.timedelta64(1, "D")
_NEVER = np.datetime64("9999-12-31", "D")


def read_members(source: MembersSource, date_order: str | None = None) -> Members:
    """Read a file or a frame with the columns symbol, start and end. `end` is the first day out, or is empty."""
    if isinstance(source, Members):
        return source
    kind = TableKind(lambda names, _: len(_columns(names)) == 3, "list of members, with the header symbol,start,end")
    return read_table(source, "The list of members", Options(date_order=date_order), kind, _members)


def _members(table: Table) -> Members:
    """Turn the rows of a list of members into spells. A row with a missing start or a bad date is refused."""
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
        start_text = texts[row]
        end_text = texts[row + len(table)]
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
    """Close each gap of one day between two spells of a symbol, or of a Friday and its weekend.

    Such a gap shows that the list gives the last day as a member for the end, rather than the first day out.
    """
    starts = {(symbol_key(symbol), start) for symbol, start, _ in spells}
    joined = []
    for symbol, start, end in spells:
        next_days = end + _DAY, np.busday_offset(end + _DAY, 0, roll="forward")
        joined.append(
            Spell(symbol, start, next((day for day in next_days if (symbol_key(symbol), day) in starts), end))
        )
    return tuple(joined)


def _is_spell(row: Line, header: Line) -> bool:
    """Whether a row is meant as a member, and is not a blank line, a note or the header again."""
    filled = [cell for cell in row if any(map(str.isalnum, cell))]
    if not filled or row == header or row[0].startswith(("#", "```")):
        return False
    is_sentence = len(filled) == 1 and " " in row[0] and not any(mark in row[0] for mark in ";\t|\n")
    return not is_sentence


def _columns(header: Line) -> FieldColumns:
    """Return the positions of those of the columns symbol, start and end that a header names."""
    columns = {}
    if symbols := [i for i, name in enumerate(header) if field_of(name) == "symbol"]:
        columns["symbol"] = min(symbols, key=lambda i: plain(header[i]) == "name")  # a company's name comes last
    for field, names in _NAMES.items():
        if positions := [i for i, name in enumerate(header) if plain(name) in names.split()]:
            columns[field] = positions[0]
    return columns

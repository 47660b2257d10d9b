"""This module turns a table of prices into the unchecked bars of each symbol in it."""

import functools
import itertools
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data.columns import plain
from data.history import Finding, Floats, Selection
from data.options import Options
from data.quality.cleaning import RawBars
from data.quality.timestamps import Timestamps
from data.readers.files.columns import field_of
from data.readers.files.disk import stem
from data.readers.files.inference import could_be_volume
from data.readers.files.schema import Schema, find_schema, is_header
from data.readers.files.spelling.cells import distinct
from data.readers.files.spelling.numbers import is_number
from data.readers.files.table import ROW_NUMBERS, Table, TableKind, tables_in
from sinnbot_runtime.errors import InputError

SymbolBars = tuple[str, RawBars]  # a symbol and its unchecked rows

_LACKS = "table of prices: it needs a Date and a Close column, separated by commas, semicolons or tabs"


def read_prices(path: Path, content: memoryview, options: Options) -> Iterator[SymbolBars]:
    """Yield each symbol and its rows. In a workbook with prices on several sheets, a sheet's name is its symbol."""
    kind = TableKind(functools.partial(is_header, options.chosen_columns), _LACKS)
    sheets, errors = tables_in(path, content, options, kind, lambda table: (table, find_schema(table)))
    skipped = [Finding("skipped", f"A sheet was skipped. {error}") for error in errors]
    for sheet, (table, schema) in sheets.items():
        yield from raw_bars(table, schema, sheet if len(sheets) > 1 else stem(path), list(skipped))


def raw_bars(table: Table, schema: Schema, name: str, findings: list[Finding]) -> Iterator[SymbolBars]:
    """Yield each symbol and its rows. `name` is the symbol if the table names none. Notes are added to `findings`."""
    table, stamps = _dated_rows(table, schema, findings)
    numbers = {}
    currencies = set()
    for group in schema.groups.values():
        for field, i in group.items():
            numbers[i], named = table.numbers(i, field)
            if field == "close":
                currencies |= named
    extras = _extras(table, schema, findings)
    findings += _notes_on_columns(table, schema)
    parts = _rows_by_symbol(table, schema)
    listed = _listed_currencies(table, schema)
    for (in_header, group), (in_rows, rows) in itertools.product(schema.groups.items(), parts.items()):
        symbol = in_header or in_rows or name
        source = table.source if len(schema.groups) * len(parts) == 1 else f"{table.source} ({symbol})"
        own_currencies = set(listed[rows]) - {""} if len(listed) else None
        bars = RawBars(
            source,
            stamps.take(rows),
            {field: numbers[i][rows] for field, i in group.items()},
            {field: schema.names[i] for field, i in (schema.keys | group).items()},
            table.lines[rows],
            _single_currency(own_currencies or currencies, source),
            tuple(findings),
            extras={schema.names[i]: each[rows] for i, each in extras.items() if schema.others[i] == in_header},
        )
        yield symbol, bars


def _dated_rows(table: Table, schema: Schema, findings: list[Finding]) -> tuple[Table, Timestamps]:
    """Return the rows of prices that have a date, and their dates.

    A row without a date and a last line that is cut short are left out, with a note in `findings`.
    """
    closes = [group["close"] for group in schema.groups.values()]
    if table.is_cut_short and any(is_number(table.cell(len(table) - 1, i)) for i in closes):
        findings.append(Finding("impossible", f"{table.where(-1)}: left out for being cut short."))
        table = table.without_last_row()
    table, stamps, lost = table.dated(schema.keys["date"], schema.keys.get("time"), closes)
    if len(lost):
        more = f" So too {len(lost) - 1:,} more." if len(lost) > 1 else ""
        findings.append(Finding("impossible", f"{lost.where(0)}: a row left out for having no date.{more}"))
    return table, stamps


def _extras(table: Table, schema: Schema, findings: list[Finding]) -> dict[int, Floats]:
    """Read the columns of numbers that are no part of a bar, by their positions. Strategies see them as series.

    Most runs use none, so an unreadable column is left out with a note in `findings`, and the prices still load.
    """
    extras = {}
    for i in schema.others:
        name = schema.names[i]
        # Adjusted prices and volumes are not offered to strategies, because later splits and dividends show in them.
        is_adjusted = "adj" in plain(name) or (field_of(name) or "").startswith("adj")
        if not is_adjusted and not ROW_NUMBERS.fullmatch(name) and table.has_numbers(i):
            try:
                extras[i], _ = table.numbers(i)
            except InputError as error:
                findings.append(Finding("extra column", f"The column {name} is left out. {error}"))
    return extras


def _notes_on_columns(table: Table, schema: Schema) -> Iterator[Finding]:
    """Say how columns without a known name were taken, and name one that may be an unread volume."""
    if "" not in schema.groups:
        return
    names = schema.names
    positions = schema.keys | schema.groups[""]
    if schema.guessed:
        taken = ", ".join(f"{names[i]} as {field}" for field, i in schema.groups[""].items())
        yield Finding("columns", f"{table.source} does not name its prices. Read {taken}.")
    if "volume" not in positions:
        unused = (i for i, name in enumerate(names) if i not in positions.values() and not ROW_NUMBERS.fullmatch(name))
        if name := next((names[i] for i in unused if could_be_volume(table, i)), None):
            message = f"{table.source}: {name} is not read, so there is no volume. If it counts shares, pass --columns"
            yield Finding("volume", f"{message} 'volume={name}'.")
    if schema.inferred:
        taken = ", ".join(f"{names[positions[field]]} as {field}" for field in schema.inferred)
        yield Finding("columns", f"{table.source}: by their values, read {taken}. --columns says otherwise.")


def _rows_by_symbol(table: Table, schema: Schema) -> Mapping[str, Selection]:
    """Return the rows of each symbol in the table's column of symbols. The key is "" if the rows name no symbol."""
    if "symbol" not in schema.keys:
        return {"": slice(None)}
    column = schema.keys["symbol"]
    written = [symbol.strip('"') for symbol in distinct(table.columns[column])[1] if symbol]
    if len(written) <= 1:  # a file of one symbol may name it on its first row only
        # A number under Name is a vendor's id, where one under Code or Ticker is a symbol.
        symbol = "".join(written)
        return {"" if symbol.isdigit() and plain(schema.names[column]) == "name" else symbol: slice(None)}
    return table.rows_by_symbol(column, lambda symbol: unicodedata.normalize("NFKC", symbol).casefold().rstrip("."))


def _listed_currencies(table: Table, schema: Schema) -> NDArray[np.object_]:
    """Return each row's entry in the column of currencies, or nothing if the table has no such column."""
    if "currency" not in schema.keys:
        return np.array([], object)
    codes, currencies = distinct(table.columns[schema.keys["currency"]])
    return np.array(currencies, object)[codes]


def _single_currency(currencies: set[str], source: str) -> str | None:
    """Return the one currency in a set, or None if the set is empty. A source that mixes currencies is refused."""
    if len(currencies) > 1:
        raise InputError(f"{source} mixes currencies: {', '.join(sorted(currencies)[:5])}.")
    return min(currencies, default=None)

"""From a file to one table of numbers for each symbol in it."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.columns import plain
from data.files.cells import read_cells
from data.files.disk import stem
from data.files.schema import Schema, find_schema, unread_volume
from data.files.spelling.dates import not_a_date, read_dates, with_times
from data.files.spelling.numbers import Column, read_numbers
from data.files.text import Text, texts
from data.history import TIME, Finding, Floats, NoPricesError
from data.options import Options
from data.quality.cleaning import RawBars
from data.quality.timestamps import Timestamps
from sinnbot_runtime.errors import InputError


def tables(path: Path, content: memoryview, options: Options, in_bulk: bool) -> Iterator[tuple[str, RawBars]]:
    """Each symbol and its rows. In a workbook with prices on several sheets, a sheet's name is its symbol.

    `in_bulk` says that there is enough to read for compiled code to be worth loading.
    """
    with texts(path, content) as sheets:
        found, errors = [], []
        for text in sheets:
            source = f"{path} [{text.sheet}]" if len(sheets) > 1 else str(path)
            try:
                found.append((text, find_schema(text.head, source, options.chosen_columns), source))
            except InputError as error:
                errors.append(error)
        if not found:
            raise errors[0] if errors else NoPricesError(f"{path} is empty.")
        skipped = [Finding("skipped", f"A sheet was skipped. {error}") for error in errors]
        for text, schema, source in found:
            name = text.sheet if text.sheet and len(found) > 1 else stem(path)
            yield from Sheet(text, schema, source, options, skipped, in_bulk).tables(name)


class Sheet:
    """The dated rows of one sheet or text file."""

    def __init__(
        self,
        text: Text,
        schema: Schema,
        source: str,
        options: Options,
        notes: Sequence[Finding] = (),
        in_bulk: bool = False,
    ) -> None:
        self.schema, self.source, self.findings = schema, source, list(notes)
        self.cells, cut_short = read_cells(text, schema, source, options.decimal, in_bulk)
        self.lines = np.arange(schema.skip + 1, schema.skip + 1 + len(self.cells[schema.keys["date"]]))
        self.currency: str | None = None
        self.bare = schema.separator == "," and ',"' not in "".join(text.head[schema.skip :])
        self.closes = [group["close"] for group in schema.groups.values()]
        if cut_short and self._priced(np.array([-1])).any():
            self.findings.append(Finding("impossible", f"{self._where(-1)}: left out for being cut short."))
            self._keep(slice(-1))
        self._read_dates(options.date_order)
        self.numbers = self._read_numbers(options.decimal)
        self.extras = self._read_extras(options.decimal)
        if schema.guessed:
            self._check_guess()
        if name := unread_volume(schema, text.head):
            message = f"{source}: {name} is not read, so there is no volume. If it counts shares, pass --columns"
            self.findings.append(Finding("volume", f"{message} 'volume={name}'."))
        if schema.inferred:
            positions = schema.keys | schema.groups[None]
            taken = ", ".join(f"{schema.names[positions[field]]} as {field}" for field in schema.inferred)
            message = f"{source}: by their values, read {taken}. --columns says otherwise."
            self.findings.append(Finding("columns", message))

    def tables(self, name: str) -> Iterator[tuple[str, RawBars]]:
        schema = self.schema
        parts = list(self._rows_by_symbol())
        for (in_header, group), (in_rows, rows) in itertools.product(schema.groups.items(), parts):
            symbol = in_header or in_rows or name
            source = self.source if len(schema.groups) * len(parts) == 1 else f"{self.source} ({symbol})"
            names = {field: schema.names[i] for field, i in (schema.keys | group).items()}
            columns = {field: self.numbers[i][rows] for field, i in group.items()}
            stamps, currency = self.stamps.take(rows), self._currency(rows, source)
            extras = {schema.names[i]: each[rows] for i, each in self.extras.items() if schema.extras[i] == in_header}
            findings = tuple(self.findings)
            yield symbol, RawBars(source, stamps, columns, names, self.lines[rows], currency, findings, extras=extras)

    def _read_dates(self, order: str | None) -> None:
        keys = self.schema.keys
        if self.cells[keys["date"]].dtype == TIME:
            self.stamps = Timestamps(self.cells[keys["date"]])
            return
        self._drop_undated(self.cells[keys["date"]][:, None].view(np.uint8)[:, 0] == 0)
        self.stamps = read_dates(self.cells[keys["date"]], order, self._where)
        if "time" in keys:
            self.stamps = with_times(self.stamps, self.cells[keys["time"]])
        undated = np.isnat(self.stamps.clock)
        rows = np.flatnonzero(undated)
        for row in rows[self._priced(rows)]:
            cell = self.cells[keys["date"]][row].decode(errors="replace")
            cell += f" {self.cells[keys['time']][row]}" if "time" in keys else ""
            if cell.strip()[:1].isdigit() or undated.all():
                raise not_a_date(self._where(row), cell, order)
        if len(rows):
            self.stamps = self.stamps.take(~undated)
            self._drop_undated(undated)

    def _drop_undated(self, undated: NDArray[np.bool_]) -> None:
        """Blank lines, footnotes and repeated headers go quietly; a row with a price does not."""
        if undated.all():
            raise NoPricesError(f"{self.source} has no rows with a date.")
        if len(rows := np.flatnonzero(undated)):
            if len(lost := rows[self._priced(rows)]):
                more = f" So too {len(lost) - 1:,} more." if len(lost) > 1 else ""
                message = f"{self._where(lost[0])}: a row left out for having no date.{more}"
                self.findings.append(Finding("impossible", message))
            self._keep(~undated)

    def _priced(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        priced = np.zeros(len(rows), dtype=bool)
        if not len(rows):
            return priced
        for i in self.closes:
            priced |= [any(map(str.isdigit, str(cell))) for cell in self.cells[i][rows]]
        return priced

    def _read_numbers(self, decimal: str | None) -> dict[int, Floats]:
        if self.cells[self.closes[0]].dtype != object:
            return self.cells
        fields = {i: field for group in self.schema.groups.values() for field, i in group.items()}
        columns = {i: Column(self.cells[i], field == "split") for i, field in fields.items()}
        currencies = {currency for i in self.closes for currency in columns[i].currencies}
        self.currency = _only(currencies, self.source)
        volumes = {i for i, field in fields.items() if field == "volume"}
        return read_numbers(columns, volumes, decimal, self.bare, self._where)

    def _read_extras(self, decimal: str | None) -> dict[int, Floats]:
        """Most runs do not use them, so one that cannot be read costs a note, and never the prices."""
        if self.cells[self.closes[0]].dtype != object:
            return {i: self.cells[i] for i in self.schema.extras}
        extras = {}
        for i in self.schema.extras:
            columns = {
                i: Column(self.cells[i], in_series=True),
                self.closes[0]: Column(self.cells[self.closes[0]][:100]),
            }
            try:
                extras[i] = read_numbers(columns, set(), decimal, self.bare, self._where)[i]
            except InputError as error:
                self.findings.append(Finding("extra column", f"The column {self.schema.names[i]} is left out. {error}"))
        return extras

    def _check_guess(self) -> None:
        """Say how columns with no known name were taken, and refuse what cannot be one close per symbol."""
        names, groups = self.schema.names, self.schema.groups
        if None in groups:
            taken = ", ".join(f"{names[i]} as {field}" for field, i in groups[None].items())
            self.findings.append(Finding("columns", f"{self.source} does not name its prices. Read {taken}."))
        elif 4 <= len(groups) <= 12:
            closes = np.array([self.numbers[i][:100] for i in self.closes])
            with np.errstate(all="ignore"):
                alike = (np.abs(closes[:, None] / closes - 1) < 0.05).mean(axis=2) > 0.5
            if alike.sum(axis=1).max() >= 4 and not all(names[i].isupper() for i in self.closes):
                raise InputError(
                    f"{self.source} has no Close column. Its columns look like the prices of one symbol: "
                    "name them Open, High, Low and Close, or pass --columns close=NAME."
                )

    def _rows_by_symbol(self) -> Iterator[tuple[str | None, slice | NDArray[np.intp]]]:
        if "symbol" not in self.schema.keys:
            yield None, slice(None)
            return
        codes, raw = pd.factorize(self.cells[self.schema.keys["symbol"]])
        spellings = np.array([symbol.strip().strip('"') for symbol in raw], dtype=object)
        # A symbol typed in another case or form is the same symbol, named as it is most often written.
        keys = [unicodedata.normalize("NFKC", symbol).casefold().rstrip(".") for symbol in spellings]
        merged, _ = pd.factorize(np.array(keys, dtype=object))
        usual = {merged[k]: spellings[k] for k in np.argsort(np.bincount(codes[codes >= 0]), kind="stable")}
        symbols = [usual[code] for code in range(len(usual))]
        if len(symbols) <= 1:
            # A number under Name is a vendor's id, where one under Code or Ticker is a symbol.
            is_name = plain(self.schema.names[self.schema.keys["symbol"]]) == "name"
            yield symbols[0] if symbols and not (is_name and symbols[0].isdigit()) else None, slice(None)
            return
        if (codes < 0).any():
            raise InputError(f"{self._where(int(codes.argmin()))}: the row has no symbol.")
        codes = merged.astype(np.min_scalar_type(len(symbols)))[codes]  # small integers sort in linear time
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        yield from zip(symbols, parts, strict=True)

    def _currency(self, rows: slice | NDArray[np.intp], source: str) -> str | None:
        if "currency" not in self.schema.keys:
            return self.currency
        _, listed = pd.factorize(self.cells[self.schema.keys["currency"]][rows])
        return _only({currency.strip() for currency in listed}, source) or self.currency

    def _keep(self, rows: slice | NDArray[Any]) -> None:
        self.cells = {i: column[rows] for i, column in self.cells.items()}
        self.lines = self.lines[rows]

    def _where(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"


def _only(currencies: set[str], source: str) -> str | None:
    if len(currencies) > 1:
        raise InputError(f"{source} mixes currencies: {', '.join(sorted(currencies)[:5])}.")
    return next(iter(currencies), None)

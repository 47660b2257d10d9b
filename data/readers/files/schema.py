"""This module decides which column of a table of prices holds what."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from data.columns import plain
from data.history import NoPricesError
from data.readers.files.columns import NUMERIC, FieldColumns, field_of, find_columns, require_prices
from data.readers.files.inference import infer_prices, usual_fields
from data.readers.files.spelling.cells import Line
from data.readers.files.spelling.dates import STARTS_WITH_DATE, TIME_OF_DAY
from data.readers.files.table import ROW_NUMBERS, Table
from sinnbot_runtime.errors import InputError

_INDEX_NAMES = ("", "index", "unnamed0")  # what pandas calls dates that have no name
_METATRADER_DATE = re.compile(r"\d{4}\.\d\d\.\d\d")
_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.^=/_-]*")


@dataclass(frozen=True)
class Schema:
    """The meaning of each column in a table of prices."""

    names: Line  # of every column
    keys: FieldColumns  # the positions of date, time, symbol and currency
    groups: dict[str, FieldColumns]  # the positions of the fields, by symbol; under "" if the header names no symbols
    others: dict[int, str]  # the remaining columns, which may hold series, and the group of each
    guessed: bool = False  # the header does not name the fields
    inferred: tuple[str, ...] = ()  # fields that were told from their values


def is_header(chosen: Mapping[str, str], names: Line, following: Line) -> bool:
    """Whether a line names a date and a close, and no second header of tickers follows it as yfinance writes one."""
    by_name = {field: name for field, name in chosen.items() if not name.isdigit()}
    tickers = [cell for cell in following[1:] if _TICKER.fullmatch(cell) and not cell[0].isdigit()]
    return {"date", "close"} <= find_columns(names, by_name).keys() and not 1 < len(tickers) == len(following) - 1


def find_schema(table: Table) -> Schema:
    """Decide what each column of a table of prices holds, whether it has no header, one line of header or two."""
    chosen = table.options.chosen_columns
    found = find_columns(table.names, chosen)
    if not table.headers:
        return _without_header(table, found)
    if len(table.headers) == 2:
        date = _first_date(table, found)
        for fields, symbols in table.headers, table.headers[::-1]:
            if "close" in find_columns(fields[date + 1 :]) and len(symbols) == len(fields) and all(symbols[date + 1 :]):
                return _by_symbol(fields, symbols, {"date": date}, table.source)
    if _many_tickers(table.names) and "close" not in chosen:
        found = {field: i for field, i in found.items() if field == "date"}
    if "date" in found:
        return _with_header(table, found, ())
    date = _first_date(table, found)
    found = {"date": date} | {field: i for field, i in found.items() if field in NUMERIC or i != date}
    return _with_header(table, found, () if plain(table.names[date]) in _INDEX_NAMES else ("date",))


def _first_date(table: Table, found: FieldColumns) -> int:
    """Return the column that the user chose for the date, or else the first whose values look like dates."""
    if "date" in table.options.chosen_columns and "date" in found:
        return found["date"]
    for i in range(len(table.columns)):
        is_volume = i == found.get("volume")  # eight digits under Volume are no date
        if not is_volume and any(map(STARTS_WITH_DATE.match, table.sample(i))):
            return i
    raise NoPricesError(
        f"{table.source} needs dates, in a Date column or a frame's index. "
        "If another column holds them, pass --columns date=NAME."
    )


def _with_header(table: Table, found: FieldColumns, inferred: tuple[str, ...]) -> Schema:
    """Complete the schema of a table with one line of header, given the fields that were `found` by their names.

    Missing prices are told from the values, or the headings are read as symbols. `inferred` lists the fields in `found`
    that were already told from their values.
    """
    names = table.names
    keys, numbers = _keys_and_numbers(found)
    if keys["date"] in numbers.values():
        raise NoPricesError(f"{table.source} has a header that does not line up with its rows. Name the Date column.")
    if "close" not in found or ("open" not in found and "high" in found and "low" in found):
        prices = infer_prices(table, found)
        numbers |= prices
        inferred += tuple(prices)
    if "close" not in numbers and (schema := _by_names_of_symbols(table, keys, numbers)):
        return schema
    require_prices(numbers, names, table.source)
    _refuse_repeats(table, [numbers["close"]])
    others = {i: "" for i in range(len(names)) if i not in (keys | numbers).values()}
    return Schema(names, keys, {"": numbers}, others, inferred=inferred)


def _by_names_of_symbols(table: Table, keys: FieldColumns, numbers: FieldColumns) -> Schema | None:
    """Read a header with no Close as names like AAPL.Close, as one unnamed close, or as a close for each symbol.

    Return None if it is none of these.
    """
    names = table.names
    fields, symbols = map(list, zip(*map(_field_and_symbol, names), strict=True))
    if "close" in find_columns(fields[keys["date"] + 1 :]):
        return _by_symbol(fields, symbols, keys, table.source)
    closes = [i for i, name in enumerate(names) if i not in keys.values() and not ROW_NUMBERS.fullmatch(name)]
    if numbers.keys() == {"volume"} and len(unknown := set(closes) - {numbers["volume"]}) == 1:
        return Schema(names, keys, {"": {"close": unknown.pop()} | numbers}, {}, guessed=True)
    # LOW and OPEN are tickers too, so a few known names do not rule out a column of closes per symbol.
    few_fields = all(names[i].isupper() for i in numbers.values()) and 2 * len(numbers) < len(closes)
    if not few_fields or "symbol" in keys:
        return None
    if len(closes) == 1 and not _TICKER.fullmatch(names[closes[0]]):
        return Schema(names, keys, {"": {"close": closes[0]}}, {}, guessed=True)
    _refuse_repeats(table, closes)
    _refuse_one_symbols_prices(table, closes)
    return Schema(names, keys, {names[i]: {"close": i} for i in closes}, {}, guessed=True)


def _by_symbol(fields: Line, symbols: Line, keys: FieldColumns, source: str) -> Schema:
    """Group the columns of a header that gives each a field and a symbol."""
    positions = defaultdict(list)
    for i, symbol in enumerate(symbols):
        if symbol and i > keys["date"] and i not in keys.values():
            positions[symbol].append(i)
    groups = {}
    others: dict[int, str] = {}
    for symbol, columns in positions.items():
        names = [fields[i] for i in columns]
        found = find_columns(names)
        require_prices(found, names, f"{source} ({symbol})")
        groups[symbol] = {field: columns[i] for field, i in found.items() if field in NUMERIC}
        others |= {i: symbol for i in columns if i not in groups[symbol].values()}
    return Schema(fields, keys, groups, others)


def _without_header(table: Table, picked: FieldColumns) -> Schema:
    """Return the schema of a table with no header, given the columns that the user `picked`.

    The usual order is assumed: symbol, date, time, and then a close or else open, high, low, close and volume.
    """
    row = [table.cell(0, i) for i in range(len(table.columns))]
    date = _first_date(table, picked)
    found = {"date": date}
    if date == 1 and row[0] and not row[0].isdigit():
        found["symbol"] = 0
    if TIME_OF_DAY.fullmatch("".join(row[date + 1 : date + 2])):
        found["time"] = date + 1
    if "close" not in picked:
        filled = [i for i in range(max(found.values()) + 1, len(row)) if table.sample(i)]
        found |= {field: i for field, i in usual_fields(table, date, filled).items() if i not in picked.values()}
    keys, numbers = _keys_and_numbers(found | picked)
    names = list(table.names)
    if "volume" in numbers and "time" in keys and _METATRADER_DATE.fullmatch(row[date]):
        names[numbers["volume"]] += " (ticks)"
    return Schema(names, keys, {"": numbers}, {}, guessed="close" not in picked)


def _keys_and_numbers(found: FieldColumns) -> tuple[FieldColumns, FieldColumns]:
    """Split fields into those that identify a row, such as the date and symbol, and those that hold numbers."""
    keys = {field: i for field, i in found.items() if field not in NUMERIC}
    return keys, {field: i for field, i in found.items() if field in NUMERIC}


def _many_tickers(names: Line) -> bool:
    """Whether a header is nearly all tickers. In such a header, NAV and SYM are tickers too, and not fields."""
    tickers = [name for name in names if len(name) <= 6 and _TICKER.fullmatch(name)]
    return len(tickers) > max(12, 0.9 * len(names)) and "CLOSE" not in tickers


def _refuse_repeats(table: Table, closes: list[int]) -> None:
    """Refuse a table in which a column of closes shares its name with another column, since either could be meant."""
    counts = Counter(map(str.lower, table.names))
    for i in closes:
        if counts[table.names[i].lower()] > 1:
            raise InputError(f"{table.source} has more than one {table.names[i]} column. Remove or rename one.")


def _refuse_one_symbols_prices(table: Table, columns: list[int]) -> None:
    """Refuse to take columns for the closes of several symbols if four of them stay within 5% of each other.

    They are far more likely to be one symbol's open, high, low and close under unknown names.
    """
    if not 4 <= len(columns) <= 12 or all(table.names[i].isupper() for i in columns):
        return
    closes = np.array(list(map(table.first_numbers, columns)))
    with np.errstate(all="ignore"):
        alike = (np.abs(closes[:, None] / closes - 1) < 0.05).mean(axis=2) > 0.5
    if alike.sum(axis=1).max() >= 4:
        raise InputError(
            f"{table.source} has no Close column. Its columns look like the prices of one symbol: "
            "name them Open, High, Low and Close, or pass --columns close=NAME."
        )


def _field_and_symbol(name: str) -> tuple[str, str]:
    """Split a name such as AAPL.Close or Close_AAPL into its field and symbol. Both are "" for any other name."""
    for cut in re.finditer(r"[._ ,]+", name):
        left, right = (part.strip("()' ") for part in (name[: cut.start()], name[cut.end() :]))
        for field, symbol in (right, left), (left, right):
            if field_of(field) in NUMERIC and _TICKER.fullmatch(symbol):
                return field, symbol
    return "", ""

"""Where a file's table starts, and which column holds what, from its first lines."""

import csv
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from data.columns import NUMERIC, field_of, find_columns, require_prices
from sinnbot_runtime.errors import InputError

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_DATE = r"(?:\d{1,4}[-/. ]+\w+[-/., ]+\d\d|[^\W\d]{3,}[-., ]+\d\d?\w*[-, ]+\d\d|\d{4}-\d\d\b|-?\d{8,19}\b)"
_STARTS_WITH_DATE = re.compile(rf"[\s\"'=]*{_DATE}")
_ROW = re.compile(rf"(?:[^{SEPARATORS}]{{0,20}}[{SEPARATORS}])??[\s\"'=]*{_DATE}.*?[{SEPARATORS}].*\d")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")
_ROW_NUMBERS = re.compile(r"|#|index|Unnamed: \d+")
_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.^=/_-]*")


@dataclass(frozen=True)
class Schema:
    separator: str
    skip: int  # lines above the first row
    names: list[str]  # of every column
    keys: dict[str, int]  # the positions of date, time, symbol and currency
    groups: dict[str | None, dict[str, int]]  # positions of numbers, by symbol if the header names symbols
    guessed: bool = False  # the header does not name the fields


def split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def find_schema(lines: list[str], source: str) -> Schema:
    """The header is the first line that names a date and a close, or else what stands above the first row."""
    for n, line in enumerate(lines):
        if {"date", "close"} <= find_columns(_ANY_SEPARATOR.split(line)).keys():
            separator = _separator(line)
            names = split(line, separator)
            if "close" in find_columns(names) and not _is_tickers(lines[n + 1 : n + 2], separator):
                return _named(Schema(separator, n + 1, names, {}, {}), source)
    first = next((n for n, line in enumerate(lines) if _ROW.match(line[:500])), None)
    if first is None:
        start = next((line.strip()[:60] for line in lines if line.strip()), None)
        if start is None:
            raise InputError(f"{source} is empty.")
        raise InputError(
            f"{source} has no table of prices: it needs a Date and a Close column, separated by commas, "
            f"semicolons or tabs. It starts with {start!r}."
        )
    separator = _separator(lines[first])
    row = split(lines[first], separator)
    above = [split(line, separator) for line in lines[:first] if not line.startswith("#")]
    headers = [cells for cells in above if any(cells[1:]) and len(cells) >= len(row) - 1][-2:]
    date = next((i for i, cell in enumerate(row) if _STARTS_WITH_DATE.match(cell)), 0)
    schema = Schema(separator, first, headers[-1] if headers else row, {"date": date}, {})
    if not headers:
        return _unnamed(schema, source)
    if len(headers) == 2:
        for fields, symbols in headers, headers[::-1]:
            names_close = "close" in find_columns(fields[date + 1 :])
            if names_close and len(symbols) == len(fields) and all(symbols[date + 1 :]):
                return _by_symbol(replace(schema, names=fields), symbols, source)
    return _named(schema, source)


@lru_cache(maxsize=64)  # the files of a folder share their header
def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    return sniffer.sniff(line[:500].replace('"', ""), SEPARATORS).delimiter


def _is_tickers(lines: list[str], separator: str) -> bool:
    """Whether a second header follows, as in a yfinance download whose first cell was renamed to Date."""
    cells = [cell for line in lines for cell in split(line, separator)[1:]]
    return len(cells) > 1 and all(_TICKER.fullmatch(cell) and not cell[0].isdigit() for cell in cells)


def _named(schema: Schema, source: str) -> Schema:
    names = schema.names
    found = find_columns(names)
    if _many_tickers(names):
        found = {field: i for field, i in found.items() if field == "date"}
    found = schema.keys | {field: i for field, i in found.items() if field in NUMERIC or i != schema.keys.get("date")}
    if "date" not in found:
        raise InputError(f"{source} has no Date column.")
    keys = {field: i for field, i in found.items() if field not in NUMERIC}
    numbers = {field: i for field, i in found.items() if field in NUMERIC}
    schema = replace(schema, keys=keys)
    if keys["date"] in numbers.values() or keys["date"] >= len(names):
        raise InputError(f"{source} has a header that does not line up with its rows. Name the Date column.")
    others = [i for i, name in enumerate(names) if i not in keys.values() and not _ROW_NUMBERS.fullmatch(name)]
    if "close" not in found:
        fields, symbols = zip(*map(_field_and_symbol, names), strict=True)
        if "close" in find_columns(fields[keys["date"] + 1 :]):
            return _by_symbol(replace(schema, names=list(fields)), list(symbols), source)
        # LOW and OPEN are tickers too, so a few known names do not rule out a column of closes per symbol.
        few_fields = all(names[i].isupper() for i in numbers.values()) and 2 * len(numbers) < len(others)
        if few_fields and "symbol" not in keys:
            if len(others) == 1 and not _TICKER.fullmatch(names[others[0]]):
                return replace(schema, groups={None: {"close": others[0]}}, guessed=True)
            _refuse_repeats([names[i] for i in others], source)
            return replace(schema, groups={names[i]: {"close": i} for i in others}, guessed=True)
    require_prices(found, names, source)
    _refuse_repeats([name for name in names if name.lower() == names[found["close"]].lower()], source)
    return replace(schema, groups={None: numbers})


def _many_tickers(names: list[str]) -> bool:
    """In a header of many tickers, NAV and SYM are tickers too."""
    tickers = [name for name in names if len(name) <= 6 and _TICKER.fullmatch(name)]
    return len(tickers) > max(12, 0.9 * len(names)) and "CLOSE" not in tickers


def _refuse_repeats(names: list[str], source: str) -> None:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise InputError(f"{source} has more than one {name} column. Remove or rename one.")
        seen.add(name.lower())


def _field_and_symbol(name: str) -> tuple[str, str]:
    """The parts of a name such as AAPL.Close or Close_AAPL."""
    for cut in re.finditer(r"[._ ,]+", name):
        left, right = (part.strip("()' ") for part in (name[: cut.start()], name[cut.end() :]))
        for field, symbol in (right, left), (left, right):
            if field_of(field) in NUMERIC and _TICKER.fullmatch(symbol):
                return field, symbol
    return "", ""


def _by_symbol(schema: Schema, symbols: list[str], source: str) -> Schema:
    positions: dict[str, list[int]] = {}
    for i, symbol in enumerate(symbols):
        if symbol and i > schema.keys["date"] and i not in schema.keys.values():
            positions.setdefault(symbol, []).append(i)
    groups: dict[str | None, dict[str, int]] = {}
    for symbol, columns in positions.items():
        names = [schema.names[i] for i in columns]
        found = find_columns(names)
        require_prices(found, names, f"{source} ({symbol})")
        groups[symbol] = {field: columns[i] for field, i in found.items() if field in NUMERIC}
    return replace(schema, groups=groups)


def _unnamed(schema: Schema, source: str) -> Schema:
    """With no header, the usual order: symbol, date, time, then a close or open, high, low, close, volume."""
    row, keys = schema.names, dict(schema.keys)
    if keys["date"] == 1 and not row[0].isdigit() and row[0]:
        keys["symbol"] = 0
    first = keys["date"] + 1
    if first < len(row) and _CLOCK.fullmatch(row[first]):
        keys["time"], first = first, first + 1
    count = sum(map(bool, row[first:]))
    if count in (0, 2, 3):
        raise InputError(f"{source} has no header. Add a first line such as Date,Close,Volume.")
    fields = ["close"] if count == 1 else ["open", "high", "low", "close", "volume"][: 5 if count == 5 else 4]
    return replace(
        schema,
        names=[f"column {i + 1}" for i in range(len(row))],
        keys=keys,
        groups={None: {field: first + i for i, field in enumerate(fields)}},
        guessed=True,
    )

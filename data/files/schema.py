"""Where a file's table starts, and which column holds what, from its first lines."""

import csv
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from data.columns import NUMERIC, field_of, find_columns, plain, positions_of, require_prices
from data.files.inference import could_be_volume, infer_prices, order_of_prices
from data.files.spelling.numbers import as_numbers, is_empty, series_cell
from data.history import NoPricesError
from sinnbot_runtime.errors import InputError

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_DATE = r"(?:\d{1,4}[-/. ]+\w+[-/., ]+\d\d|[^\W\d]{3,}[-., ]+\d\d?\w*[-, ]+\d\d|\d{4}-\d\d\b|-?\d{8,19}\b)"
STARTS_WITH_DATE = re.compile(rf"[\s\"'=]*{_DATE}")
_ROW = re.compile(rf"(?:[^{SEPARATORS}]{{0,20}}[{SEPARATORS}])??[\s\"'=]*{_DATE}.*?[{SEPARATORS}].*\d")
_DATE_ANYWHERE = re.compile(rf"\d[\"']?[{SEPARATORS}][\s\"'=]*{_DATE}")
_INDEX_NAMES = ("", "index", "unnamed0")  # what pandas calls dates that have no name
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")
_METATRADER_DATE = re.compile(r"\d{4}\.\d\d\.\d\d")
ROW_NUMBERS = re.compile(r"|#|index|Unnamed: \d+")
_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.^=/_-]*")


@dataclass(frozen=True)
class Schema:
    separator: str
    skip: int  # lines above the first row
    names: list[str]  # of every column
    keys: dict[str, int]  # the positions of date, time, symbol and currency
    groups: dict[str | None, dict[str, int]]  # positions of numbers, by symbol if the header names symbols
    guessed: bool = False  # the header does not name the fields
    inferred: tuple[str, ...] = ()  # fields that were told from their values
    extras: Mapping[int, str | None] = dataclasses.field(
        default_factory=dict
    )  # other columns of numbers, and the group of each


def split(line: str, separator: str) -> list[str]:
    if line and '"' not in line:
        return list(map(str.strip, line.split(separator)))
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def find_schema(lines: list[str], source: str, chosen: Mapping[str, str]) -> Schema:
    schema = _find_prices(lines, source, chosen)
    others = schema.extras
    if list(schema.groups) == [None] and not schema.guessed and schema.names[0] != "column 1":
        used = {*schema.keys.values(), *schema.groups[None].values()}
        others = {i: None for i in range(len(schema.names)) if i not in used}
    if not others:
        return schema
    sample = _sample(schema, lines, 20)
    extras = {
        i: group
        for i, group in others.items()
        if is_extra(schema.names[i]) and _may_be_numbers([row[i] for row in sample if i < len(row)])
    }
    return replace(schema, extras=extras)


def is_extra(name: str) -> bool:
    """Adjusted prices and volumes are not offered to strategies: later splits and dividends show in them."""
    return not (ROW_NUMBERS.fullmatch(name) or "adj" in plain(name) or (field_of(name) or "").startswith("adj"))


def _may_be_numbers(cells: list[str]) -> bool:
    """A column that starts empty may have numbers further down."""
    filled = [series_cell(cell) for cell in cells if not is_empty(cell)]
    return 2 * int(np.isfinite(as_numbers(filled)).sum()) >= len(filled)


def _find_prices(lines: list[str], source: str, chosen: Mapping[str, str]) -> Schema:
    """The header is the first line that names a date and a close, or else what stands above the first row."""
    by_name = {field: name for field, name in chosen.items() if not name.isdigit()}
    for n, line in enumerate(lines):
        if {"date", "close"} <= find_columns(_ANY_SEPARATOR.split(line), by_name).keys():
            separator = _separator(line)
            names = split(line, separator)
            if "close" in find_columns(names, by_name) and not _is_tickers(lines[n + 1 : n + 2], separator):
                return _named(Schema(separator, n + 1, names, {}, {}), lines, source, chosen)
    first = next((n for n, line in enumerate(lines) if _ROW.match(line[:500])), None)
    if first is None:
        first = next((n for n, line in enumerate(lines) if _DATE_ANYWHERE.search(line[:500]) and n), None)
    if first is None:
        start = next((line.strip()[:60] for line in lines if line.strip()), None)
        if start is None:
            raise NoPricesError(f"{source} is empty.")
        raise NoPricesError(
            f"{source} has no table of prices: it needs a Date and a Close column, separated by commas, "
            f"semicolons or tabs. It starts with {start!r}."
        )
    separator = _separator(lines[first])
    row = split(lines[first], separator)
    above = [split(line, separator) for line in lines[:first] if not line.startswith("#")]
    headers = [cells for cells in above if any(cells[1:]) and len(cells) >= len(row) - 1][-2:]
    dated = [i for i, cell in enumerate(row) if STARTS_WITH_DATE.match(cell)]
    named = find_columns(headers[-1], chosen) if headers else positions_of(row, chosen)
    # Eight digits under Volume are no date.
    date = named["date"] if "date" in chosen and "date" in named else None
    if date is None:
        date = min(dated, key=lambda i: i == named.get("volume"), default=0)
    schema = Schema(separator, first, headers[-1] if headers else row, {"date": date}, {})
    if not headers:
        return _unnamed(schema, lines, source, chosen)
    if len(headers) == 2:
        for fields, symbols in headers, headers[::-1]:
            names_close = "close" in find_columns(fields[date + 1 :])
            if names_close and len(symbols) == len(fields) and all(symbols[date + 1 :]):
                return _by_symbol(replace(schema, names=fields), symbols, source)
    return _named(schema, lines, source, chosen)


@lru_cache(maxsize=64)  # the files of a folder share their header
def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    return sniffer.sniff(line[:500].replace('"', ""), SEPARATORS).delimiter


def _is_tickers(lines: list[str], separator: str) -> bool:
    """Whether a second header follows, as in a yfinance download whose first cell was renamed to Date."""
    cells = [cell for line in lines for cell in split(line, separator)[1:]]
    return len(cells) > 1 and all(_TICKER.fullmatch(cell) and not cell[0].isdigit() for cell in cells)


def unread_volume(schema: Schema, lines: list[str]) -> str | None:
    """The name of a column that may be the volume, in a table of one symbol's fields for which none was found."""
    if None not in schema.groups or "volume" in schema.groups[None]:
        return None
    used = {*schema.keys.values(), *schema.groups[None].values()}
    unused = [i for i, name in enumerate(schema.names) if i not in used and not ROW_NUMBERS.fullmatch(name)]
    rows = [row for row in _sample(schema, lines) if len(row) >= len(schema.names)] if unused else []
    return next((schema.names[i] for i in unused if could_be_volume(schema.names[i], [row[i] for row in rows])), None)


def _named(schema: Schema, lines: list[str], source: str, chosen: Mapping[str, str]) -> Schema:
    names = schema.names
    found = find_columns(names, chosen)
    date_is_named = "date" in found
    if _many_tickers(names) and "close" not in chosen:
        found = {field: i for field, i in found.items() if field == "date"}
    found = schema.keys | {field: i for field, i in found.items() if field in NUMERIC or i != schema.keys.get("date")}
    if "date" not in found:
        raise InputError(f"{source} has no Date column.")
    keys = {field: i for field, i in found.items() if field not in NUMERIC}
    numbers = {field: i for field, i in found.items() if field in NUMERIC}
    schema = replace(schema, keys=keys)
    if keys["date"] in numbers.values() or keys["date"] >= len(names):
        raise NoPricesError(f"{source} has a header that does not line up with its rows. Name the Date column.")
    inferred = [] if date_is_named or plain(names[keys["date"]]) in _INDEX_NAMES else ["date"]
    lacks_prices = "close" not in found or ("open" not in found and "high" in found and "low" in found)
    if lacks_prices and (prices := infer_prices(names, _sample(schema, lines), found)):
        return replace(schema, groups={None: numbers | prices}, inferred=(*inferred, *prices))
    others = [i for i, name in enumerate(names) if i not in keys.values() and not ROW_NUMBERS.fullmatch(name)]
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
    return replace(schema, groups={None: numbers}, inferred=tuple(inferred))


def _sample(schema: Schema, lines: list[str], rows: int = 100) -> list[list[str]]:
    """The first rows, without the last line of the head, which may be cut short."""
    return [split(line, schema.separator) for line in lines[schema.skip : -1][:rows]]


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
    extras: dict[int, str | None] = {}
    for symbol, columns in positions.items():
        names = [schema.names[i] for i in columns]
        found = find_columns(names)
        require_prices(found, names, f"{source} ({symbol})")
        groups[symbol] = {field: columns[i] for field, i in found.items() if field in NUMERIC}
        extras |= {i: symbol for i in columns if i not in groups[symbol].values()}
    return replace(schema, groups=groups, extras=extras)


def _unnamed(schema: Schema, lines: list[str], source: str, chosen: Mapping[str, str]) -> Schema:
    """With no header, the usual order: symbol, date, time, then a close or open, high, low, close, volume."""
    row, keys = schema.names, dict(schema.keys)
    if keys["date"] == 1 and not row[0].isdigit() and row[0]:
        keys["symbol"] = 0
    first = keys["date"] + 1
    if first < len(row) and CLOCK.fullmatch(row[first]):
        keys["time"], first = first, first + 1
    picked = positions_of(row, chosen)
    keys |= {field: i for field, i in picked.items() if field not in NUMERIC}
    numbers = {field: i for field, i in picked.items() if field in NUMERIC}
    if "close" not in numbers:
        sample = [cells for cells in _sample(schema, lines) if len(cells) >= first + 4]
        dates, rows = [cells[keys["date"]] for cells in sample], [cells[first:] for cells in sample]
        usual = _usual_order(sum(map(bool, row[first:])), dates, rows, source)
        numbers = {field: first + i for i, field in enumerate(usual) if first + i not in picked.values()} | numbers
    names = [f"column {i + 1}" for i in range(len(row))]
    if "volume" in numbers and "time" in keys and _METATRADER_DATE.fullmatch(row[keys["date"]]):
        names[numbers["volume"]] += " (ticks)"
    return replace(schema, names=names, keys=keys, groups={None: numbers}, guessed="close" not in picked)


def _usual_order(count: int, dates: list[str], rows: list[list[str]], source: str) -> list[str]:
    if count == 1:
        return ["close"]
    prices = order_of_prices(dates, rows) if count >= 4 else None
    if prices is None:
        raise InputError(
            f"{source} has no header. Add a first line such as Date,Close,Volume, or pass --columns close=2,volume=3."
        )
    if count <= 5:
        return [*prices, "volume"][:count]
    close, fifth = (as_numbers([row[i] for row in rows if len(row) > 5]) for i in (prices.index("close"), 4))
    both = (close > 0) & (fifth > 0)
    if np.count_nonzero(both) < 3:
        return prices
    steps = np.abs(np.diff(np.log(fifth[both] / close[both])))
    if np.median(steps) > 0.05:
        return [*prices, "volume"]
    if count == 6 and np.median(fifth[both] / close[both]) < 1.01:  # it follows the close, as in Yahoo's order
        return [*prices, "adj_close", "volume"]
    return prices

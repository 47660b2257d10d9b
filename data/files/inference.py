"""Which column holds which price, told from the values where the names say nothing."""

import itertools
import re
from collections.abc import Mapping

import numpy as np

from data.columns import field_of
from data.files.spelling.dates import read_dates
from data.files.spelling.numbers import as_numbers
from data.history import Floats
from sinnbot_runtime.errors import InputError

_PRICES = ("open", "high", "low", "close")
_NO_BAR_PRICE = re.compile(r"wap|aver|avg|mean|mid|typical|prev|bid|ask|[se]ma", re.IGNORECASE)  # in the range too
_ABOUT_VOLUME = re.compile(r"volum|turnover|umsatz|qty|quantity", re.IGNORECASE)
_FEWEST_ROWS, _MOST_COLUMNS = 5, 12
_WIDEST = 1.5  # a usual bar's high / low


def infer_prices(names: list[str], rows: list[list[str]], found: Mapping[str, int]) -> dict[str, int]:
    """The positions of the prices that `found` lacks, if only one choice keeps every bar within its range."""
    rows = [row for row in rows if len(row) >= len(names)]
    unknown = [
        i
        for i, name in enumerate(names)
        if i not in found.values() and not field_of(name) and not _NO_BAR_PRICE.search(name)
    ]
    if len(rows) < _FEWEST_ROWS or len(unknown) > _MOST_COLUMNS:
        return {}
    known = {field: found[field] for field in _PRICES if field in found}
    columns = {i: as_numbers([row[i] for row in rows]) for i in (*known.values(), *unknown)}
    priced = [i for i in unknown if np.mean(columns[i] > 0) > 0.5]
    under = {(a, b): _is_just_under(columns[a], columns[b]) for a in columns for b in columns}
    missing = [field for field in _PRICES if field not in found]
    choices = []
    for positions in itertools.permutations(priced, len(missing)):
        bar = known | dict(zip(missing, positions, strict=True))
        if all(under[bar["low"], bar[field]] and under[bar[field], bar["high"]] for field in ("open", "close")):
            choices.append(bar)
    if len(choices) == 2 and choices[0]["open"] == choices[1]["close"]:
        # An open is near the close before it; a close is a whole bar further from the open before it.
        dates = [row[found["date"]] for row in rows]
        gaps = [_gap(dates, columns[bar["open"]], columns[bar["close"]]) for bar in choices]
        choices = [bar for bar, gap in zip(choices, gaps, strict=True) if gap < 0.7 * max(gaps)]
    return {field: choices[0][field] for field in missing} if len(choices) == 1 else {}


def order_of_prices(dates: list[str], rows: list[list[str]]) -> list[str] | None:
    """The fields of four columns with no header: the usual order, unless the values speak against it.

    None if they rule it out, and fit no single other.
    """
    usual = list(_PRICES)
    if len(rows) < _FEWEST_ROWS:
        return usual
    open_, high, low, close = (as_numbers([row[i] for row in rows]) for i in range(4))
    priced = (high > 0) & (low > 0) & (open_ > 0)
    fits = np.mean(priced & ((np.maximum(open_, close) > high) | (np.minimum(open_, close) < low))) < 0.5
    moves = np.diff(close)
    if fits and min(np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)) < _FEWEST_ROWS:
        return usual  # in a steady trend, an open cannot be told from a close
    found = infer_prices([""] * 5, [[*row[:4], date] for row, date in zip(rows, dates, strict=True)], {"date": 4})
    if found:
        return sorted(found, key=lambda field: found[field])
    return usual if fits else None


def could_be_volume(name: str, cells: list[str]) -> bool:
    """By its name, or by holding large whole numbers."""
    numbers = as_numbers(cells)
    numbers = numbers[numbers > 0]
    return len(numbers) > 0 and bool(_ABOUT_VOLUME.search(name) or ((numbers % 1 == 0).all() and numbers.max() > 1e4))


def _is_just_under(lower: Floats, upper: Floats) -> bool:
    both = (lower > 0) & (upper > 0)
    ratios = upper[both] / lower[both]
    return len(ratios) >= _FEWEST_ROWS and bool(ratios.min() >= 1 and np.median(ratios) < _WIDEST)


def _gap(dates: list[str], opens: Floats, closes: Floats) -> float:
    """The usual distance from a close to the next open; 0 if the rows' order cannot be told."""
    try:
        times = read_dates(np.array([date.encode() for date in dates], dtype="S64"), None, str).clock
    except InputError:
        return 0.0
    order = np.argsort(times, kind="stable")
    return float(np.median(np.nan_to_num(np.abs(opens[order][1:] - closes[order][:-1]))))

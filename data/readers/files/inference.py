"""This module tells from the values which column holds which price, where the header does not say."""

import itertools
import re

import numpy as np

from data.history import Floats
from data.readers.files.columns import FieldColumns, field_of
from data.readers.files.spelling.dates import read_dates
from data.readers.files.table import SAMPLE_ROWS, Table
from sinnbot_runtime.errors import InputError

_PRICES = ("open", "high", "low", "close")
# These prices also lie between the high and the low, but are neither the open nor the close.
_NO_BAR_PRICE = re.compile(r"wap|aver|avg|mean|mid|typical|prev|bid|ask|[se]ma", re.IGNORECASE)
_ABOUT_VOLUME = re.compile(r"volum|turnover|umsatz|qty|quantity", re.IGNORECASE)
_FEWEST_ROWS = 5  # fewer bars than this prove nothing about their columns
_MOST_COLUMNS = 12  # with more unknown columns than this, none is guessed
_WIDEST = 1.5  # the most that a usual bar's high / low can be


def infer_prices(table: Table, found: FieldColumns) -> FieldColumns:
    """Find the prices that `found` lacks among the columns with unknown names. The result is empty if in doubt."""
    unknown = [
        i
        for i, name in enumerate(table.names)
        if i not in found.values() and not field_of(name) and not _NO_BAR_PRICE.search(name)
    ]
    return _only_fit(table, found, unknown) if len(unknown) <= _MOST_COLUMNS else {}


def usual_fields(table: Table, date: int, positions: list[int]) -> FieldColumns:
    """Assign the columns of a table with no header: a close, or four prices and then perhaps a volume."""
    if len(positions) == 1:
        return {"close": positions[0]}
    prices = _four_prices(table, date, positions[:4]) if len(positions) >= 4 else {}
    if not prices:
        raise InputError(
            f"{table.source} has no header. "
            "Add a first line such as Date,Close,Volume, or pass --columns close=2,volume=3."
        )
    further = ["volume"] if len(positions) <= 5 else _further_fields(table, prices["close"], positions[4:])
    return prices | dict(zip(further, positions[4:], strict=False))


def could_be_volume(table: Table, column: int) -> bool:
    """Whether a column's name, or its large whole numbers, suggest a volume."""
    numbers = table.first_numbers(column)
    numbers = numbers[numbers > 0]
    return len(numbers) > 0 and bool(
        _ABOUT_VOLUME.search(table.names[column]) or ((numbers % 1 == 0).all() and numbers.max() > 1e4)
    )


def _only_fit(table: Table, found: FieldColumns, unknown: list[int]) -> FieldColumns:
    """Assign the prices that `found` lacks to the `unknown` columns, so that every bar stays within its high and low.

    Return the assignment if exactly one fits, and otherwise an empty dict.
    """
    numbers = {i: table.first_numbers(i) for i in (*found.values(), *unknown)}
    priced = [i for i in unknown if np.mean(numbers[i] > 0) > 0.5]
    under = {(a, b): _is_just_under(numbers[a], numbers[b]) for a, b in itertools.product(numbers, numbers)}
    missing = [field for field in _PRICES if field not in found]
    choices = []
    for positions in itertools.permutations(priced, len(missing)):
        choice = dict(zip(missing, positions, strict=True))
        open_, high, low, close = ({**found, **choice}[field] for field in _PRICES)
        if all(under[low, price] and under[price, high] for price in (open_, close)):
            choices.append(choice)
    if len(choices) == 2 and choices[0].get("open", -1) == choices[1].get("close"):
        # An open is near the close before it; a close is a whole bar further from the open before it.
        gaps = [_gap(table, found["date"], numbers[each["open"]], numbers[each["close"]]) for each in choices]
        choices = [choice for choice, gap in zip(choices, gaps, strict=True) if gap < 0.7 * max(gaps)]
    return choices[0] if len(choices) == 1 else {}


def _four_prices(table: Table, date: int, positions: list[int]) -> FieldColumns:
    """Assign open, high, low and close to four columns without names: in that order, unless the values show another.

    Return an empty dict if the values rule that order out but show no other.
    """
    usual = dict(zip(_PRICES, positions, strict=True))
    if len(table) < _FEWEST_ROWS:
        return usual
    open_, high, low, close = map(table.first_numbers, positions)
    priced = (high > 0) & (low > 0) & (open_ > 0)
    fits = np.mean(priced & ((np.maximum(open_, close) > high) | (np.minimum(open_, close) < low))) < 0.5
    moves = np.diff(close)
    if fits and min(np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)) < _FEWEST_ROWS:
        return usual  # in a steady trend, an open cannot be told from a close
    return _only_fit(table, {"date": date}, positions) or (usual if fits else {})


def _further_fields(table: Table, close: int, positions: list[int]) -> list[str]:
    """Return the fields of the unnamed columns that follow the four prices, or none if the values leave doubt.

    A volume jumps about from bar to bar, whereas an adjusted close follows the close.
    """
    closes = table.first_numbers(close)
    fifths = table.first_numbers(positions[0])
    both = (closes > 0) & (fifths > 0)
    ratios = fifths[both] / closes[both]
    if len(ratios) < 3:
        return []
    if np.median(np.abs(np.diff(np.log(ratios)))) > 0.05:
        return ["volume"]
    return ["adj_close", "volume"] if len(positions) == 2 and np.median(ratios) < 1.01 else []


def _is_just_under(lower: Floats, upper: Floats) -> bool:
    """Whether one column is never above another and is usually near it, as a bar's low is to its close."""
    both = (lower > 0) & (upper > 0)
    ratios = upper[both] / lower[both]
    return len(ratios) >= _FEWEST_ROWS and bool(ratios.min() >= 1 and np.median(ratios) < _WIDEST)


def _gap(table: Table, date: int, opens: Floats, closes: Floats) -> float:
    """Return the median distance from a close to the next open, or 0 if the order of the rows cannot be told.

    The distance is smaller if `opens` and `closes` are the right way round than if they are swapped.
    """
    try:
        times = read_dates(table.columns[date][:SAMPLE_ROWS], table.options.date_order, str).clock
    except InputError:
        return 0.0
    order = np.argsort(times, kind="stable")
    return float(np.median(np.nan_to_num(np.abs(opens[order][1:] - closes[order][:-1]))))

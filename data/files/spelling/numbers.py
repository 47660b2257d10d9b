"""Numbers as people write them: 1,234.5 or 1.234,5 or $12 or 51.86M. The whole column decides the mark."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.history import Floats
from data.quality.cleaning import UNREADABLE
from sinnbot_runtime.errors import InputError

EMPTY = ["", "null", "NULL", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "-", "--", ".", "–", "\u2014"]
NARROW = {0xFF01 + n: 0x21 + n for n in range(94)}  # full-width characters, as East Asian keyboards type them
_EMPTY = {word.lower() for word in EMPTY} | {"n.a.", "#n/a n/a", "nil"}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SCALES = {"k": 1e3, "tsd": 1e3, "m": 1e6, "mio": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "mrd": 1e9, "t": 1e12}
_SCALES |= {"万": 1e4, "亿": 1e8}
_CURRENCIES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "R$": "BRL", "₩": "KRW"}
_MONEY = r"[A-Z]{0,2}[$€£¥₹₩₽₺]|[A-Z]{3}|GBp|zł|kr\.?|Rs\.?"
_CELL = re.compile(
    rf"(?P<sign>[-+−(]?)(?P<before>{_MONEY})?(?P<inner>[-−]?)(?P<digits>[0-9.,]*[0-9][.,]?)"
    rf"(?P<power>[eE][-+]?[0-9]{{1,3}})?(?P<scale>(?i:{'|'.join(_SCALES)}))?\.?(?P<after>{_MONEY})?(?P<end>[-)]?)"
)
_USUAL = re.compile(r"(\$?)([0-9]{1,20}(?:\.(?:[0-9]{1,2}|[0-9]{4,20}))?)")  # needs none of the work below
_PADDING = re.compile("[\\s'\u2019\"=\u200b]")
_RATIO = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?::|/|-?for-?)([0-9]+(?:\.[0-9]+)?)")
_GROUPING = {".": ",", ",": "."}
_VALID = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{mark}]\d*)?")
    for mark, group in _GROUPING.items()
}


class _Cell(NamedTuple):
    point: float  # its value if the decimal mark is a point
    comma: float
    currency: str | None = None


class Column:
    """A column of text, read both ways. Each distinct cell is parsed once."""

    def __init__(self, cells: NDArray[Any], is_split: bool = False, in_series: bool = False) -> None:
        """`in_series`: 4.5% is the number 4.5, and True is 1."""
        self.codes, self.texts = pd.factorize(cells)
        parsed = [_parse(series_cell(text) if in_series else text, is_split) for text in self.texts]
        self.currencies = {cell.currency for cell in parsed if cell.currency}
        # An empty cell has the code -1, which picks the NaN at the end.
        self.read = {
            ".": np.array([*(cell.point for cell in parsed), np.nan]),
            ",": np.array([*(cell.comma for cell in parsed), np.nan]),
        }

    def row_where(self, distinct: NDArray[np.bool_]) -> int | None:
        return int(np.argmax(distinct[self.codes])) if distinct.any() else None

    def proof_of(self, mark: str) -> int | None:
        """The first row that is a number only with this decimal mark."""
        return self.row_where(np.isfinite(self.read[mark]) & np.isinf(self.read[_GROUPING[mark]]))

    def text(self, row: int) -> str:
        return repr(self.texts[self.codes[row]])


def read_numbers(
    columns: Mapping[int, Column], volumes: set[int], decimal: str | None, bare: bool, where: Callable[[int], str]
) -> dict[int, Floats]:
    """Where a column fits either mark, the user's word settles it, or else the other columns.

    `bare` numbers stand between commas without quotation marks, so they cannot have a decimal comma.
    """
    marks = {}
    for i, column in columns.items():
        point, comma = column.proof_of("."), column.proof_of(",")
        if point is not None and comma is not None:
            first, second = sorted((point, comma))
            raise InputError(
                f"{where(second)}: {column.text(second)} has another decimal mark than "
                f"{column.text(first)} above it. Use one throughout."
            )
        if point is not None or comma is not None:
            marks[i] = "," if point is None else "."
    proven = {mark for i, mark in marks.items() if i not in volumes} or set(marks.values())
    agreed = decimal or (proven.pop() if len(proven) == 1 else None)
    numbers = {}
    for i, column in columns.items():
        mark = marks.get(i) or agreed
        row = None if mark else column.row_where(np.isfinite(column.read["."]) & (column.read["."] != column.read[","]))
        if row is not None:
            has_comma = "," in column.text(row)
            if i in volumes:  # shares are whole, so the mark groups thousands
                mark = "." if has_comma else ","
            elif has_comma or not bare:
                raise InputError(
                    f"{where(row)}: the mark in {column.text(row)} could be decimal or could group thousands. "
                    "Pass --decimal . or --decimal , to say which is the decimal mark."
                )
        numbers[i] = column.read[mark or "."][column.codes]
    return numbers


def as_numbers(cells: list[str]) -> Floats:
    """A first look at a column, with the decimal mark that fits more cells. NaN where there is no number."""
    column = Column(np.array(cells, dtype=object))
    numbers = max(column.read.values(), key=lambda numbers: np.isfinite(numbers).sum())[column.codes]
    return np.where(np.isfinite(numbers), numbers, np.nan)


def series_cell(text: str) -> str:
    """Without what only a series may have: a percent sign, or a word for 1 or 0."""
    return _TRUTHS.get(text.strip().lower()) or text.replace("%", "")


def is_empty(cell: str) -> bool:
    return cell.strip().lower() in _EMPTY


def proves_point(cell: str) -> bool:
    """Whether a cell is a bare number that only a decimal point explains."""
    return "." in cell and bool(_VALID["."].fullmatch(cell)) and not _VALID[","].fullmatch(cell)


def _parse(text: str, is_split: bool) -> _Cell:
    if usual := _USUAL.fullmatch(text):
        value = float(usual[2])
        return _Cell(value, UNREADABLE if "." in text else value, _CURRENCIES.get(usual[1]))
    if is_empty(text):
        return _Cell(np.nan, np.nan)
    text = _PADDING.sub("", text[:100].translate(NARROW))
    if is_split and (ratio := _RATIO.fullmatch(text)) and float(ratio[2]):
        return _Cell(float(ratio[1]) / float(ratio[2]), float(ratio[1]) / float(ratio[2]))
    if not (match := _CELL.fullmatch(text)):
        return _Cell(UNREADABLE, UNREADABLE)
    sign, before, inner, digits, power, scale, after, end = match.groups("")
    factor = _SCALES.get(scale.lower(), 1.0) * (-1 if sign.strip("+") or inner or end else 1)
    point, comma = (
        float(digits.replace(group, "").replace(mark, ".") + power) * factor
        if _VALID[mark].fullmatch(digits) and not ((power or scale) and group in digits and mark not in digits)
        else UNREADABLE
        for mark, group in _GROUPING.items()
    )
    money = before or after
    return _Cell(point, comma, money if money.isalpha() and len(money) == 3 else _CURRENCIES.get(money))

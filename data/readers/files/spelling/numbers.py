"""This module parses numbers such as 1,234.5 or 1.234,5 or $12 or 51.86M. A whole column decides the decimal mark."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from data.history import Floats
from data.quality.cleaning import UNREADABLE
from data.readers.files.spelling.cells import NARROW, Cells, Locator, distinct, is_empty, is_text
from sinnbot_runtime.errors import InputError

_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SCALES = {"k": 1e3, "tsd": 1e3, "m": 1e6, "mio": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "mrd": 1e9, "t": 1e12}
_SCALES |= {"万": 1e4, "亿": 1e8}
_CURRENCIES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "R$": "BRL", "₩": "KRW", "円": "JPY"}
# Not any three capitals are a currency: 7OOO is a mistyped 7000.
_CODES = """AED ARS AUD BDT BGN BHD BRL BTC BWP CAD CHF CLP CNH CNY COP CZK DKK EGP ETH EUR GBP GBX GHS HKD HRK HUF
    IDR ILA ILS INR IQD IRR ISK JMD JOD JPY KES KRW KWD KZT LBP LKR MAD MUR MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR PLN
    QAR RMB RON RSD RUB SAR SEK SGD THB TND TRY TTD TWD TZS UAH UGX USD UYU VES VND XAF XBT XOF ZAC ZAR ZMW"""
_MONEY = rf"[A-Z]{{0,2}}[$€£¥₹₩₽₺円]|{'|'.join(_CODES.split())}|GBp|zł|kr\.?|Rs\.?"
_CELL = re.compile(
    rf"(?P<sign>[-+−(]?)(?P<before>{_MONEY})?(?P<inner>[-−]?)(?P<digits>[0-9.,]*[0-9][.,]?)"
    rf"(?P<power>[eE][-+]?[0-9]{{1,3}})?(?P<scale>(?i:{'|'.join(_SCALES)}))?\.?(?P<after>{_MONEY})?(?P<end>[-)]?)"
)
_USUAL = re.compile(r"(\$?)([0-9]{1,20}(?:\.(?:[0-9]{1,2}|[0-9]{4,20}))?)")  # a plain number, which is quick to parse
_PADDING = re.compile("[\\s'\u2019\"=\u200b]")
# What stands before or after every price of a column is a currency, though it may be unknown or wrongly decoded.
_UNKNOWN_SIGN = re.compile(r"^[^\0-\x7f]+(?=[ \d])|(?<=[ \d])[^\0-\x7f]+$")
_RATIO = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?::|/|-?for-?)([0-9]+(?:\.[0-9]+)?)")
_GROUPING = {".": ",", ",": "."}
_VALID = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{mark}]\d*)?")
    for mark, group in _GROUPING.items()
}


class _Cell(NamedTuple):
    """The two values that a cell can have, and the currency that it names. A reading that is no number is infinite."""

    point: float  # its value if the decimal mark is a point
    comma: float
    currency: str | None = None


class WrittenNumbers:
    """A column of text, read once with a decimal point and once with a decimal comma.

    `field` is as in `Table.numbers`.
    """

    def __init__(self, cells: Cells, field: str | None) -> None:
        self._field = field
        self._codes, self._texts = distinct(cells)
        if field not in (None, "volume", "split") and not any(map(is_number, self._texts)):
            self._texts = [_UNKNOWN_SIGN.sub("", text) for text in self._texts]
        parsed = [_parse(text, field) for text in self._texts]
        self.currencies = {cell.currency for cell in parsed if cell.currency}
        self._readings = {
            ".": np.array([cell.point for cell in parsed]),
            ",": np.array([cell.comma for cell in parsed]),
        }
        self.proofs = {}  # for each mark, the first row that is a number only with that mark
        for mark, other in _GROUPING.items():
            if (proves := np.isfinite(self._readings[mark]) & np.isinf(self._readings[other])).any():
                self.proofs[mark] = int(proves[self._codes].argmax())

    def read(self, mark: str) -> Floats:
        """Return each row's number with `mark` as the decimal mark: NaN if empty, and infinite if unreadable."""
        numbers: Floats = self._readings[mark][self._codes]
        return numbers

    def proven_mark(self, where: Locator) -> str | None:
        """Return the decimal mark that some cell needs. A column that needs both is refused."""
        if len(self.proofs) == 2:
            first, second = sorted(self.proofs.values())
            raise InputError(
                f"{where(second)}: {self._text(second)} has another decimal mark than "
                f"{self._text(first)} above it. Use one throughout."
            )
        return next(iter(self.proofs), None)

    def likely_mark(self, is_bare: bool, where: Locator) -> str:
        """Return the decimal mark of a column whose cells all fit both marks, or refuse the column if that is in doubt.

        `is_bare` says that the cells stand between commas without quotation marks, so that 1.234 has a decimal point.
        """
        differs = np.isfinite(self.read(".")) & (self.read(".") != self.read(","))
        if not differs.any():
            return "."
        row = int(differs.argmax())
        has_comma = "," in self._text(row)
        if self._field == "volume":  # shares are whole, so the mark groups thousands
            return "." if has_comma else ","
        if has_comma or not is_bare:
            raise InputError(
                f"{where(row)}: the mark in {self._text(row)} could be decimal or could group thousands. "
                "Pass --decimal . or --decimal , to say which is the decimal mark."
            )
        return "."

    def _text(self, row: int) -> str:
        """Return a row's cell in quotation marks, for a message."""
        return repr(self._texts[self._codes[row]])


def as_numbers(cells: Cells) -> Floats:
    """Read cells without refusing any. Text is read with the decimal mark that fits more of it."""
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), UNREADABLE)
    if not is_text(cells):
        numbers: Floats = cells.cast(pa.float64(), safe=False).to_numpy()
        return numbers
    written = WrittenNumbers(cells, None)
    return max(map(written.read, _GROUPING), key=lambda numbers: np.isfinite(numbers).sum())


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    point, comma, _ = _parse(cell, None)
    return bool(np.isfinite(point) or np.isfinite(comma))


def proves_point(cell: str) -> bool:
    """Whether a cell is a bare number that only a decimal point explains."""
    return "." in cell and bool(_VALID["."].fullmatch(cell)) and not _VALID[","].fullmatch(cell)


def _parse(text: str, field: str | None) -> _Cell:
    """Parse one cell with both decimal marks. `field` is as in `Table.numbers`."""
    if usual := _USUAL.fullmatch(text):
        value = float(usual[2])
        return _Cell(value, UNREADABLE if "." in text else value, _CURRENCIES.get(usual[1]))
    if field is None:
        text = _TRUTHS.get(text.lower()) or text.replace("%", "")
    if is_empty(text):
        return _Cell(np.nan, np.nan)
    text = _PADDING.sub("", text[:100].translate(NARROW))
    if field == "split" and (ratio := _RATIO.fullmatch(text)) and float(ratio[2]):
        value = float(ratio[1]) / float(ratio[2])
        return _Cell(value, value)
    return _parse_amount(text)


def _parse_amount(text: str) -> _Cell:
    """Parse a number that may have a sign, grouped thousands, an exponent, a scale such as M, and a currency."""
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

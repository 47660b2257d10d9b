"""This module parses dates and times as people write them. A whole column decides between day and month first."""

import contextlib
import re
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import compute

from data.columns import plain
from data.history import DAY, TIME
from data.quality.timestamps import Timestamps, are_midnights
from data.readers.files.spelling.cells import NARROW, Cells, Locator, as_texts, distinct, is_text
from data.readers.files.spelling.numbers import is_number
from data.readers.files.spelling.periods import period_named
from data.times import HOUR, MINUTE, Ints
from sinnbot_runtime.errors import InputError

_MONTHS = {
    prefix: month
    for month, prefixes in enumerate(
        [
            "jan ene gen", "feb fev", "mar mrz maer mrt", "apr abr avr", "may mai mag mei maj", "jun juin giu",
            "jul juil lug", "aug ago aou", "sep set", "oct okt ott out", "nov", "dec dez dic",
        ],
        start=1,
    )
    for prefix in prefixes.split()
}  # fmt: skip
STARTS_WITH_DATE = re.compile(
    r"[\s\"'=]*(?:\d{1,4}[-/. ]+(?!\d{3})\w+[-/., ]+\d\d"  # three digits in the middle are thousands: 1.000,00
    r"|\d{4}[-/.年]\d\d?[-/.月]\d|[^\W\d]{3,}[-., ]+\d\d?\w*[-, ]+\d\d|\d{4}-\d\d\b|-?\d{8,19}\b)"
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?")
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+(?P<offset>Z|[-+]\d\d:\d\d)?)?")
_CLOCK = re.compile(
    r"(?:[T\s,_]+(?=\d\d?:)|(?<=\d{8})[T\s_]?(?=(?:\d\d){2,3}(?!\d)))"  # before 9:30, or before 0930 or 093000
    r"(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?\s*([ap]\.?m\b\.?)?"  # hours, minutes, seconds, and am or pm
    r"\s*(Z\b|UTC|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?(?:\s*[a-z/_]+)?$",  # the offset, and the name of a zone
    re.IGNORECASE | re.ASCII,
)
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]*)?")
_NONE = np.iinfo(np.int64).min  # the integer that numpy reads as NaT
_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal()
# A Unix time below the first number of a pair counts in units of the second, in microseconds.
_UNIX_UNITS = ((1e10, 1e6), (1e13, 1e3), (1e16, 1.0), (np.inf, 1e-3))
_YEARS = range(1700, 2300)
_EARLIEST, _LATEST = np.array(["1700", "2300"], TIME)


def is_date(cell: str) -> bool:
    """Whether a cell is a date or a period beyond doubt. 20240131 is not, because it could be a volume."""
    return bool(STARTS_WITH_DATE.match(cell) or period_named(cell)) and not is_number(cell)


def read_dates(cells: Cells, order: str | None, where: Locator, in_sequence: bool = True) -> Timestamps:
    """Read a column of dates, with NaT for a cell that is no date.

    `in_sequence` says that the rows are a time series, so that their order may settle day first or month first.
    """
    if pa.types.is_timestamp(cells.type):
        return _from_timestamps(cells)
    filled = cells.filter(compute.not_equal(cells, "")) if is_text(cells) else cells.drop_null()
    middle = "".join(as_texts(filled.slice(len(filled) // 2, 1)))
    stamps = None
    if iso := ISO.fullmatch(middle):
        stamps = _from_iso(cells, len(iso["offset"] or ""))
    elif _NUMBER.fullmatch(middle) or (middle and not is_text(cells)):
        stamps = _from_counts(cells)
    return stamps or _from_text(cells, order, where, in_sequence)


def not_a_date(where: str, text: str, order: str | None) -> InputError:
    """Return the error for a cell that is no date. `where` names its line, and `order` is the user's `--date-order`."""
    hint = f"in --date-order {order}" if order else "in the form of the other rows, or like 2020-01-31"
    return InputError(f"{where}: {text[:40]!r} is not a date {hint}.")


def with_times(days: Timestamps, cells: Cells) -> Timestamps:
    """Add a separate column of times of day, such as 09:30 or 93000, to some dates. A bad time gives NaT."""
    codes, texts = distinct(cells)
    digits = 6 if any(len(text) > 4 for text in texts if text.isdigit()) else 4
    if days.offset is not None or not are_midnights(days.clock[~np.isnat(days.clock)]):
        return days  # the dates have their own times

    def time_of_day(text: str) -> int:
        """Return a cell's time of day in microseconds, or _NONE if it is no time."""
        stamp = f"19700101 {text.zfill(digits) if text.isdigit() else text}"
        rest, clock, _ = _split_clock(stamp)
        return clock if rest == "19700101" or (":" in text and ":" not in rest) else _NONE

    clock = np.array([time_of_day(text) if text else 0 for text in texts], "timedelta64[us]")
    return Timestamps(days.clock + clock[codes])


def _from_timestamps(cells: Cells) -> Timestamps:
    """Read Arrow's own timestamps. A year that no market has, such as a database's 9999, gives NaT."""
    clock = instants = cells.to_numpy().astype(TIME)
    offset = None
    if cells.type.tz:
        clock = pd.DatetimeIndex(cells.to_pandas()).tz_localize(None).to_numpy().astype(TIME)
        offset = (clock - instants).view(np.int64)
    clock[(clock < _EARLIEST) | (clock >= _LATEST)] = np.datetime64("NaT")
    return Timestamps(clock, offset)


def _from_iso(cells: Cells, offset_length: int) -> Timestamps | None:
    """Let Arrow parse ISO stamps, whose last `offset_length` characters are an offset. None if any is not ISO."""
    with contextlib.suppress(pa.ArrowInvalid):
        if not offset_length:
            return _from_timestamps(cells.cast(pa.timestamp("us")))
        instants = cells.cast(pa.timestamp("us", "UTC")).to_numpy()
        clock = _from_timestamps(compute.utf8_slice_codeunits(cells, 0, -offset_length).cast(pa.timestamp("us"))).clock
        return Timestamps(clock, (clock - instants).view(np.int64))
    return None


def _from_text(cells: Cells, order: str | None, where: Locator, in_sequence: bool) -> Timestamps:
    """Parse a column of dates in any spelling, with or without times of day. Each distinct cell is parsed only once."""
    codes, texts = distinct(cells)
    day_texts, clocks, offsets = zip(*map(_split_clock, texts), strict=True)
    day_codes, days = pd.factorize(np.array(day_texts, dtype=object))
    day = _days(list(days), order, lambda k: where(int(np.argmax(day_codes[codes] == k))), in_sequence)[day_codes]
    stamped = day.view("datetime64[D]") + np.array(clocks, "timedelta64[us]")
    zoned = any(offset is not None for offset in offsets)
    return Timestamps(stamped[codes], np.array([each or 0 for each in offsets])[codes] if zoned else None)


def _from_counts(cells: Cells) -> Timestamps | None:
    """Read Unix times in any unit, and spreadsheet day numbers. Return None for digits such as 20200131."""
    try:
        counts = cells.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:
        counts = np.array([float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in as_texts(cells)])
    known = np.abs(counts) < 1e19
    if not known.any():
        return None
    low, high = np.quantile(counts[known], [0.1, 0.9], method="nearest")
    # These are digits such as 20200131, with or without a time, or are too small for Unix times or day numbers.
    if any(1800 * 10**n <= low <= high < 2200 * 10**n for n in (4, 8, 10)) or 1e5 <= high < 32e6 or 0 <= low < 3000:
        return None
    size = max(-low, high)
    offset = None
    if size < 1e5:
        micros = np.round((counts + _EXCEL_EPOCH - _EPOCH) * 86400) * 1e6
    else:
        micros = counts * next(unit for below, unit in _UNIX_UNITS if size < below)
        offset = np.zeros(len(cells), dtype=np.int64)
    known &= np.abs(micros) < 270 * 365 * DAY
    return Timestamps(np.where(known, micros, _NONE).round().astype(np.int64).view(TIME), offset)


def _split_clock(text: str) -> tuple[str, int, int | None]:
    """Split a cell into the text of its date, its time of day and its offset from UTC, both in microseconds.

    The time is 0 if the cell has none, and _NONE if it is impossible. The offset is None if the cell gives none.
    """
    text = " ".join(text[:100].translate(NARROW).split()).strip("\"'=")
    if not (match := _CLOCK.search(text)):
        return text, 0, None
    hours, minutes, seconds, half, utc, sign, zone_hours, zone_minutes = match.groups()
    hour = int(hours)
    if half:
        hour = hour % 12 + (12 if half[0] in "pP" else 0)
    second = float((seconds or "0").replace(",", "."))
    clock = hour * HOUR + int(minutes) * MINUTE + round(second * 1e6)
    offset = 0 if utc else None
    if sign:
        offset = int(sign + zone_hours) * HOUR + int(sign + (zone_minutes or "0")) * MINUTE
    return text[: match.start()], clock if hour < 24 and int(minutes) < 60 and second < 60 else _NONE, offset


def _days(texts: list[str], order: str | None, where: Locator, in_sequence: bool) -> Ints:
    """Parse dates into days since 1970, with _NONE for a text that is no date.

    Without the user's `order`, the order of day, month and year that fits best is taken. If two orders fit equally well
    and give different dates, the column is refused.
    """
    parts = [_parts(text) for text in texts]
    readings = {
        each: np.array([_day(*part, each) for part in parts], dtype=np.int64)
        for each in ([order] if order else ["dmy", "mdy", "ymd"])
    }

    def merit(days: Ints) -> tuple[int, bool, bool]:
        """Score one reading of the dates; higher is better.

        The number of valid dates counts most. Next, bars should be less than about a year apart, and then in order.
        """
        steps = np.diff(days[days != _NONE] if in_sequence else days[:0])
        in_order = bool((steps > 0).all() or (steps < 0).all())
        return int((days != _NONE).sum()), not len(steps) or bool(np.median(np.abs(steps)) < 300), in_order

    best = max(map(merit, readings.values()))
    (first, days), *rivals = [(each, days) for each, days in readings.items() if merit(days) == best]
    for rival, other in rivals:
        if (days != other).any():
            k = int((days != other).argmax())
            raise InputError(
                f"{where(k)}: the order of day, month and year in {texts[k]!r} cannot be told from this file. "
                f"Pass --date-order {first} or --date-order {rival}."
            )
    return days


def _parts(text: str) -> tuple[list[str], int | None]:
    """Return the numbers in a date's text, and its month if that is a word.

    Digits such as 20240131 become three numbers.
    """
    numbers = re.findall(r"[0-9]+", text.removesuffix(".0"))
    words = [plain(word) for word in re.findall(r"[^\W\d_]{3,}", text)]
    months = [month for word in words if (month := _MONTHS.get(word[:4]) or _MONTHS.get(word[:3]))]
    if len(numbers) == 1 and len(digits := numbers[0]) in (6, 7, 8) and not months:
        digits = digits.zfill(8) if len(digits) == 7 else digits
        year_first = len(digits) == 8 and int(digits[:4]) in _YEARS and int(digits[4:6]) <= 12
        numbers = [digits[:4], digits[4:6], digits[6:]] if year_first else [digits[:2], digits[2:4], digits[4:]]
    return numbers, months[-1] if months else None  # the last, because "mar" is also a Tuesday


def _day(numbers: list[str], named_month: int | None, order: str) -> int:
    """Return a date's days since 1970, or _NONE if it is invalid.

    `numbers` are read in an `order` such as "dmy", unless a year of four digits shows another. A date with only a month
    and a year stands for the first of the month.
    """
    if not numbers:
        return _NONE
    if len(numbers[0]) == 4:
        order = "ymd"
    elif len(numbers[-1]) == 4 and named_month:
        order = "dmy"
    fields = order.replace("m", "") if named_month else order
    if len(numbers) == len(fields) - 1 and any(len(number) == 4 for number in numbers):
        fields = fields.replace("d", "")  # a monthly bar
    if len(numbers) != len(fields):
        return _NONE
    given = dict(zip(fields, numbers, strict=True))
    year = int(given["y"])
    if len(given["y"]) == 2:
        year += 2000 if year < 50 else 1900
    try:
        day = date(year, named_month or int(given["m"]), int(given.get("d", 1)))
    except (ValueError, OverflowError):
        return _NONE
    return day.toordinal() - _EPOCH if year in _YEARS else _NONE

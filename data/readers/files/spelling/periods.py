"""This module parses labels such as 2020-Q1 or Mar 2020, which name a period and not a day."""

import calendar
import re
from typing import NamedTuple

_YEAR = r"(?P<year>(?:1[789]|2[01])\d\d)"
_MONTHS = [name.lower() for name in calendar.month_abbr]
_FORMS = [  # each pattern, with the length in months of the periods that it names
    (re.compile(pattern, re.IGNORECASE), months)
    for pattern, months in (
        (rf"{_YEAR}\W{{0,2}}Q(?P<part>[1-4])", 3),
        (rf"Q(?P<part>[1-4])\W{{0,2}}{_YEAR}", 3),
        (rf"(?P<part>[1-4])Q\W?{_YEAR}", 3),
        (rf"{_YEAR}\W?[HS](?P<part>[12])", 6),
        (rf"{_YEAR}(?:[-/. ]?M?)(?P<part>0[1-9]|1[012])", 1),
        (rf"{_YEAR}(?:[-/]|\W?M)(?P<part>[1-9])", 1),
        (rf"(?P<part>0?[1-9]|1[012])[-/]{_YEAR}", 1),
        (rf"{_YEAR}年(?P<part>0?[1-9]|1[012])月", 1),
        (rf"(?P<part>{'|'.join(_MONTHS[1:])})[a-z]*\W{{1,2}}{_YEAR}", 1),
        (rf"{_YEAR}\W(?P<part>{'|'.join(_MONTHS[1:])})[a-z]*", 1),
        (_YEAR, 12),
    )
]
_OCTOBER = re.compile(r"\d{4}\.1")  # what a spreadsheet leaves of 2020.10


class PeriodLabel(NamedTuple):
    """The last day of the period that a label names, and the period's length in months."""

    last_day: str  # in ISO form
    months: int


def period_named(label: str) -> PeriodLabel | None:
    """Return the month, quarter, half or year that a label names, or None if it names none."""
    label = label.strip().strip('"')
    if _OCTOBER.fullmatch(label):
        label += "0"
    for form, months in _FORMS:
        if match := form.fullmatch(label):
            part = match.groupdict().get("part", "1").lower()
            year = int(match["year"])
            month = months * (int(part) if part.isdigit() else _MONTHS.index(part))
            return PeriodLabel(f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}", months)
    return None

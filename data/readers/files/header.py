"""This module finds a table in the first lines of a text: its separator, its header and its first row."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from data.readers.files.spelling.cells import Line
from data.readers.files.spelling.dates import STARTS_WITH_DATE, is_date
from data.readers.files.spelling.numbers import proves_point
from data.readers.files.spelling.periods import period_named

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_CONTENT = re.compile(r"(?!# ).*?[^\W_]")  # a line that is no comment, and has a letter or a digit

HeaderTest = Callable[[Line, Line], bool]
"""Given the cells of a line and of the next, it says whether the line has the names that a kind of table needs."""


class Layout(NamedTuple):
    """Where a table starts in a text, and how its lines are split into cells."""

    separator: str
    skip: int  # lines above the first row
    headers: list[Line]  # none, one, or two as yfinance writes them
    width: int  # the number of columns


def split(line: str, separator: str) -> Line:
    """Split one line of CSV into its cells, without their quotation marks and padding."""
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def find_layout(head: list[str], is_header: HeaderTest) -> Layout | None:
    """Find the table in the first lines of a text, or return None if they have neither a header nor a dated row.

    The header is the first line that passes `is_header`, or else whatever stands above the first dated row.
    """
    return _by_names(head, is_header) or _by_dates(dict(_content_lines(head)))


def _content_lines(head: list[str]) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither blank nor a comment, with its number from 0."""
    return ((n, line) for n, line in enumerate(head) if _CONTENT.match(line))


def _by_names(head: list[str], is_header: HeaderTest) -> Layout | None:
    """Find the first line that passes `is_header` with one of the separators in it, or return None."""
    for (n, line), (_, following) in pairwise(chain(_content_lines(head), [(0, "")])):
        if STARTS_WITH_DATE.match(line):
            continue
        for separator in [mark for mark in SEPARATORS if mark in line] or ",":
            names = split(line, separator)
            if is_header(names, split(following, separator)):
                return Layout(separator, n + 1, [names], len(names))
    return None


def _by_dates(lines: dict[int, str]) -> Layout | None:
    """Find a table whose header has no known names by its first dated row, or return None if no row has a date.

    `lines` are given by their numbers. Up to two wide lines of words above that row are the header.
    """
    separator = _separator(list(lines.values()))
    rows = {n: split(line, separator) for n, line in lines.items()}
    dated = [(row, column) for row in rows.values() if (column := _date_column(row)) is not None]
    if not dated:
        return None
    usual, column = dated[len(dated) // 2]  # a title or a footer may have a date too

    def is_row(cells: Line) -> bool:
        """Whether a line has digits where rows have a date. A misspelt date counts, so that it is refused later."""
        return column < len(cells) and sum(map(str.isdigit, cells[column])) >= 4

    # A title with a year in it is narrower than a row, and no row follows it.
    starts = (
        n for n, row in rows.items() if is_row(row) and (_width(row) >= _width(usual) or is_row(rows.get(n + 1, [])))
    )
    first = next(starts, max(rows))
    above = {
        n: row for n, row in rows.items() if n < first and not any(is_date(cell) or proves_point(cell) for cell in row)
    }
    headers = [row for row in above.values() if any(row[1:]) and len(row) >= _width(usual) - 1][-2:]
    if headers:
        return Layout(separator, max(above) + 1, headers, len(headers[-1]))
    first = min(n for n, row in rows.items() if n >= first or _date_column(row) == column)
    return Layout(separator, first, [], max(len(rows[first]), len(usual)))


def _separator(lines: list[str]) -> str:
    """Choose the most preferred separator among those that are on many of the lines."""
    counts = {mark: sum(mark in line for line in lines) for mark in SEPARATORS}
    return next((mark for mark, count in counts.items() if 2 * count > max(counts.values())), ",")


def _date_column(row: Line) -> int | None:
    """Return the position of the date in a row, or None if the row has no date.

    Digits alone, such as 20240131 or 2024, count only in a row with no clearer date, because they could be a volume.
    """
    if any(map(is_date, row)):
        return [*map(is_date, row)].index(True)
    return next(
        (i for i, cell in enumerate(row) if STARTS_WITH_DATE.match(cell) or (i == 0 and period_named(cell))), None
    )


def _width(row: Line) -> int:
    """Count the cells up to the last filled one. A spreadsheet pads its short lines with empty cells."""
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)

"""This module handles a column of cells before it is read as dates, numbers or words."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

Cells = Any  # a chunked array of Arrow: text, numbers or timestamps

Line = list[str]  # the cells of one line of a text, such as its header
Locator = Callable[[int], str]  # says for a message where a row is, as in "prices.csv, line 4"

# These are null as soon as they are read. NA is not among them, because it is a ticker.
EMPTY = ["", "null", "NULL", "NaN", "nan", "N/A", "n/a", "#N/A", "None", "-", "--", ".", "–", "\u2014"]
_EMPTY_IN_ANY_CASE = {word.lower() for word in EMPTY} | {"na", "n.a.", "#n/a n/a", "nil"}
NARROW = {0xFF01 + n: 0x21 + n for n in range(94)}  # full-width characters, as East Asian keyboards type them


def is_empty(cell: str) -> bool:
    """Whether a cell is blank, or holds a word for a missing value such as N/A."""
    return cell.strip().lower() in _EMPTY_IN_ANY_CASE


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def as_texts(cells: Cells) -> list[str]:
    """Return the text of every cell without its padding, and "" for an empty cell."""
    return [(text or "").strip() for text in cells.cast(pa.large_string()).to_pylist()]


def distinct(cells: Cells) -> tuple[NDArray[np.int32], list[str]]:
    """Return a code for each row, and the text of each code, so that a repeated cell is parsed only once."""
    encoded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), as_texts(encoded.dictionary)

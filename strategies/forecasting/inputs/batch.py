"""This module has the types and helpers that the passes over a batch of bars share.

A batch is a few whole rows of bars, flattened to one "entry" for each bar, without the empty cells.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import inlined

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]
Entries = TypeVar("Entries", bound=tuple[Any, ...])  # a named tuple of arrays, with the entries on their first axis

WARM_UP = 40  # the bars that a symbol needs before its first forecast
LIMIT = 6.0  # Every input is clipped to plus or minus this.
LEAST_VOLATILITY = 1e-6  # the least volatility, for a price that does not move


class Batch(NamedTuple):
    """The bars of a few rows, with one entry for each bar, ordered by time and then by symbol name.

    Prices are adjusted for splits and dividends.
    """

    open: Matrix
    high: Matrix
    low: Matrix
    close: Matrix
    volume: Matrix
    seconds: NDArray[np.int64]  # the bar's time, in seconds since 1970
    place: Indexes  # the symbol's position in alphabetical order
    age: Indexes  # how many bars that symbol had before
    table_row: Indexes  # the bar's row in the table of inputs, or -1 if the bar is not forecast
    by_symbol: Indexes  # the entries' indexes grouped by symbol, so that each symbol's state is fetched once


class DescribedColumn(IntEnum):
    """An enum of input columns, numbered from 0. Each member is defined by the description that users are shown."""

    meaning: str

    def __new__(cls, meaning: str) -> Self:
        """Make the next member of the enum: its value is its position, and the text given becomes its `meaning`."""
        member = int.__new__(cls, len(cls.__members__))
        member._value_ = len(cls.__members__)
        member.meaning = meaning
        return member

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Return each column's description, by the lower-case name under which users see that input."""
        return {each.name.lower(): each.meaning for each in cls}


class RowGroups:
    """Groups entries by the row of bars that they belong to, for sums and means across symbols."""

    def __init__(self, row: Indexes) -> None:
        """Find where each row's entries begin and end. `row` has each entry's row, and must be sorted."""
        self.edges = np.append(np.flatnonzero(np.diff(row, prepend=-1)), len(row))
        self.counts = np.diff(self.edges)

    def total(self, values: NDArray[np.floating]) -> Matrix:
        """Return, for each entry, the sum of `values` over all the entries on its row. Entries are on the last axis."""
        sums = np.add.reduceat(np.ascontiguousarray(values, np.float64), self.edges[:-1], axis=-1)
        return np.repeat(sums, self.counts, axis=-1)

    def mean(self, values: NDArray[np.floating]) -> Matrix:
        """Return, for each entry, the mean of `values` over all the entries on its row."""
        return self.total(values) / self.sizes()

    def sizes(self) -> Indexes:
        """Return, for each entry, the number of entries on its row."""
        return np.repeat(self.counts, self.counts)


def joined(parts: Sequence[Entries]) -> Entries:
    """Concatenate several named tuples of arrays into one, field by field."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def select(entries: Entries, which: Any) -> Entries:
    """Return a named tuple of arrays with only the entries that a slice, an array of indexes or a mask selects."""
    return type(entries)(*(values[which] for values in entries))


@inlined
def update_average(level: float, value: float, span: int, count: int) -> float:
    """Return the exponential moving average `level` after one more value, which is value number `count`.

    Until it has seen `span` values the average is the plain mean, so that it needs no starting value.
    """
    return level + (value - level) * (1 / span if count >= span else 1 / count)


@inlined
def log_ratio(a: float, b: float) -> float:
    """Return log(a / b + 0.01), or 0 unless b is positive. The 0.01 keeps the result finite when a is 0."""
    return np.log(np.float32(a / b + 0.01)) if b > 0 else 0.0

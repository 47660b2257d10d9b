"""The bars of a few rows without the empty cells, and what the passes over them share."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import inlined

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]

WARM_UP = 40  # bars of a symbol before its first forecast
LIMIT = 6.0  # of any input
QUIET = 1e-6  # the least volatility, for a price that does not move


class Batch(NamedTuple):
    """One entry for each bar, by time and then by name. Prices are total-return."""

    open: Matrix
    high: Matrix
    low: Matrix
    close: Matrix
    volume: Matrix
    seconds: NDArray[np.int64]
    place: Indexes  # of its symbol, in the order of names
    age: Indexes  # how many bars that symbol had before
    slot: Indexes  # its row in the table of inputs, or -1 if it gets none
    by_symbol: Indexes  # the entries, symbol by symbol, so that each one's past is fetched from memory once


class Described(IntEnum):
    """Columns, numbered from 0, each with the line of meaning that users are shown."""

    meaning: str

    def __new__(cls, meaning: str) -> Self:
        member = int.__new__(cls, len(cls.__members__))
        member._value_, member.meaning = len(cls.__members__), meaning
        return member

    @classmethod
    def meanings(cls) -> dict[str, str]:
        return {each.name.lower(): each.meaning for each in cls}


class Rows:
    """Entries that are sorted by row, as one run for each row."""

    def __init__(self, row: Indexes) -> None:
        self.edges = np.append(np.flatnonzero(np.diff(row, prepend=-1)), len(row))
        self.counts = np.diff(self.edges)

    def total(self, values: NDArray[np.floating]) -> Matrix:
        """For each entry, on the last axis, the sum over its row."""
        sums = np.add.reduceat(np.ascontiguousarray(values, np.float64), self.edges[:-1], axis=-1)
        return np.repeat(sums, self.counts, axis=-1)

    def mean(self, values: NDArray[np.floating]) -> Matrix:
        return self.total(values) / self.sizes()

    def sizes(self) -> Indexes:
        """For each entry, how many its row has."""
        return np.repeat(self.counts, self.counts)


@inlined
def toward(level: float, value: float, span: int, count: int) -> float:
    """An exponential average, which is the plain mean until it has seen `span` values."""
    return level + (value - level) * (1 / span if count >= span else 1 / count)


@inlined
def log_ratio(a: float, b: float) -> float:
    return np.log(np.float32(a / b + 0.01)) if b > 0 else 0.0

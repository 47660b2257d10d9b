"""Prices as they traded, for many symbols. A large market's arrays are big, so none is made before it is read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, FIELDS, HIGH, LOW, OPEN, VOLUME, Floats

Matrix = NDArray[np.float64]
"""`time × symbol`, column-major, so that each symbol's history is contiguous."""

Positions = NDArray[np.intp]


class Events(NamedTuple):
    """The bars that have a dividend or a split, sorted by column and then by row."""

    column: Positions
    row: Positions
    dividend: Floats  # 0 for none
    split: Floats  # 1 for none
    growth: Floats  # what both make of one share, with the dividend reinvested at the close

    @classmethod
    def of(cls, column: Positions, row: Positions, dividend: Floats, split: Floats, close: Floats) -> Events:
        return cls(column, row, dividend, split, split * (1 + np.where(dividend != 0, dividend / close, 0.0)))

    @classmethod
    def joined(cls, parts: Iterable[Events]) -> Events:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: slice | NDArray[Any]) -> Events:
        return Events._make(each[which] for each in self)

    def renumbered(self, name: str, kept: Positions, count: int) -> Events:
        """Those of the `kept` rows or columns, which rise, out of `count`. `name` says which of the two is meant."""
        numbers = np.full(count, -1)
        numbers[kept] = np.arange(len(kept))
        new = numbers[getattr(self, name)]
        return self._replace(**{name: new}).take(new >= 0)


class Traded(Sequence[Matrix]):
    """What fills and the books use: prices as they traded, and the events not yet in them.

    It is a sequence of read-only arrays, in the order of FIELDS. A symbol has a bar where its close is a number.
    There open, high and low are positive numbers too (the close, if the source has nothing else), and volume is NaN
    if it was not reported. Events stand only on rows with a bar and take effect before its open; a dividend is per
    share after that row's split. `events` lists them, and costs far less than the arrays `dividend` and `split`.
    """

    events: Events
    shape: tuple[int, int]
    _pieces: list[list[Matrix]]  # of each field up to the volume: stretches of rows, joined when it is first read

    def __init__(
        self, open: Matrix, high: Matrix, low: Matrix, close: Matrix, volume: Matrix, dividend: Matrix, split: Matrix
    ) -> None:
        self._pieces = [[frozen(values)] for values in (open, high, low, close, volume)]
        self.shape = self.close.shape
        dividend, split = frozen(dividend), frozen(split)
        column, row = np.nonzero(((dividend != 0) | (split != 1)).T)
        self.events = Events.of(column, row, dividend[row, column], split[row, column], self.close[row, column])

    @classmethod
    def of(cls, pieces: list[list[Matrix]], events: Events) -> Traded:
        """From the open, high, low, close and volume, each as stretches of rows. Nothing is copied."""
        traded = cls.__new__(cls)
        traded._pieces, traded.events = pieces, events
        traded.shape = sum(map(len, pieces[CLOSE])), pieces[CLOSE][0].shape[1]
        return traded

    @cached_property
    def open(self) -> Matrix:
        return self._whole(OPEN)

    @cached_property
    def high(self) -> Matrix:
        return self._whole(HIGH)

    @cached_property
    def low(self) -> Matrix:
        return self._whole(LOW)

    @cached_property
    def close(self) -> Matrix:
        return self._whole(CLOSE)

    @cached_property
    def volume(self) -> Matrix:
        return self._whole(VOLUME)

    @cached_property
    def dividend(self) -> Matrix:
        """0 for none."""
        return self._spread(self.events.dividend, 0.0)

    @cached_property
    def split(self) -> Matrix:
        """New shares per old share, 1 for none."""
        return self._spread(self.events.split, 1.0)

    def adjusted(self, field: int) -> Matrix:
        """A price with the events up to each row folded in, or the volume in the shares of the first row."""
        factors = self.events.split if field == VOLUME else self.events.growth
        if (factors == 1).all():
            return self[field]
        result, start = self._accumulated(factors), 0
        apply = np.divide if field == VOLUME else np.multiply
        for piece in self._pieces[field]:
            rows = result[start : start + len(piece)]
            apply(piece, rows, out=rows)
            start += len(piece)
        return frozen(result)

    def rows(self, which: slice | Positions) -> Traded:
        """Some rows, in rising order."""
        kept = np.arange(self.shape[0])[which]
        parts = [pieces[0] if len(pieces) == 1 else self[field] for field, pieces in enumerate(self._pieces)]
        parts = [part[which] for part in parts]
        if 8 * len(kept) < self.shape[0]:  # as views, a few rows would keep all the others in memory
            parts = [part.copy("F") for part in parts]
        return Traded.of([[part] for part in parts], self.events.renumbered("row", kept, self.shape[0]))

    def columns(self, which: slice | Positions) -> Traded:
        """Some symbols, in rising order. A slice shares its arrays with these."""
        if isinstance(which, slice):
            start, stop, _ = which.indices(self.shape[1])
            events = self.events.take(slice(*self.events.column.searchsorted([start, stop])))
            events = events._replace(column=events.column - start)
        else:
            events = self.events.renumbered("column", which, self.shape[1])
        return Traded.of([[piece[:, which] for piece in pieces] for pieces in self._pieces], events)

    def extended(self, later: Traded) -> Traded:
        """With later rows of the same symbols added."""
        events = Events.joined([self.events, later.events._replace(row=later.events.row + self.shape[0])])
        pieces = [ours + theirs for ours, theirs in zip(self._pieces, later._pieces, strict=True)]
        return Traded.of(pieces, events.take(np.argsort(events.column, kind="stable")))

    def replacing(self, **fields: Matrix) -> Traded:
        """With other arrays for some of the FIELDS."""
        return Traded(**dict(zip(FIELDS, self, strict=True)) | fields)

    @overload
    def __getitem__(self, field: int) -> Matrix: ...
    @overload
    def __getitem__(self, field: slice) -> list[Matrix]: ...
    def __getitem__(self, field: int | slice) -> Any:
        if isinstance(field, slice):
            return [getattr(self, name) for name in FIELDS[field]]
        return getattr(self, FIELDS[field])

    def __iter__(self) -> Iterator[Matrix]:
        return (getattr(self, name) for name in FIELDS)

    def __len__(self) -> int:
        return len(FIELDS)

    def _whole(self, field: int) -> Matrix:
        pieces = self._pieces[field]
        whole = frozen(pieces[0] if len(pieces) == 1 else np.concatenate(pieces, out=np.empty(self.shape, order="F")))
        self._pieces[field] = [whole]  # which lets go of what the pieces were cut from
        return whole

    def _spread(self, values: Floats, otherwise: float) -> Matrix:
        array = np.full(self.shape, otherwise, order="F")
        array[self.events.row, self.events.column] = values
        return frozen(array)

    def _accumulated(self, factors: Floats) -> Matrix:
        """For each bar, the product of its symbol's factors so far. It stays level from one event to the next."""
        rows, symbols = self.shape
        firsts = self.events.column.searchsorted(np.arange(symbols))
        starts = np.insert(self.events.column * rows + self.events.row, firsts, np.arange(symbols) * rows)
        levels = np.insert(factors, firsts, 1.0)
        for own in np.split(levels, firsts[1:] + np.arange(1, symbols)):
            np.multiply.accumulate(own, out=own)
        return np.repeat(levels, np.diff(starts, append=rows * symbols)).reshape(self.shape, order="F")


def frozen(values: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
    values = np.asfortranarray(values, dtype=dtype)
    values.flags.writeable = False
    return values

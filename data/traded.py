"""This module holds many symbols' prices as they traded, and derives total-return prices from them.

A large market's arrays are big, so no array is made before it is read.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, FIELDS, HIGH, LOW, OPEN, VOLUME, Floats, Positions, Selection

Matrix = NDArray[np.float64]
"""`time × symbol`, column-major, so that each symbol's history is contiguous."""

_Pieces = list[Matrix]  # consecutive stretches of the rows of one field


class Events(NamedTuple):
    """The bars that have a dividend or a split, sorted by column and then by row."""

    column: Positions
    row: Positions
    dividend: Floats  # 0 for none
    split: Floats  # 1 for none
    growth: Floats  # the shares that both make of one share, with the dividend reinvested at the close

    @classmethod
    def of(cls, column: Positions, row: Positions, dividend: Floats, split: Floats, close: Floats) -> Events:
        """Make events from their places, dividends and splits. `close` is the close of each event's bar."""
        return cls(column, row, dividend, split, split * (1 + np.where(dividend != 0, dividend / close, 0.0)))

    @classmethod
    def joined(cls, parts: Iterable[Events]) -> Events:
        """Put several lists of events end to end."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Selection) -> Events:
        """Return some of the events."""
        return Events._make(each[which] for each in self)

    def renumbered(self, name: str, kept: Positions, count: int) -> Events:
        """Return the events as they stand after all but the `kept` rows or columns, out of `count`, have been cut away.

        `name` says which are cut: "row" or "column".
        """
        numbers = np.full(count, -1)
        numbers[kept] = np.arange(len(kept))
        new = numbers[getattr(self, name)]
        return self._replace(**{name: new}).take(new >= 0)


class Traded(Sequence[Matrix]):
    """Prices as they traded, with their splits and dividends. Orders fill and positions are valued at these prices.

    This is a sequence of read-only `time × symbol` arrays, in the order of FIELDS. A symbol has a bar where its close
    is a number. There the open, high and low are positive numbers too (the close, if the source has nothing else), and
    the volume is NaN if it was not reported.

    Events stand only on rows with a bar, and take effect before its open. A dividend is per share after that row's
    split. `events` lists them, and costs far less memory than the arrays `dividend` and `split`.
    """

    events: Events
    shape: tuple[int, int]
    # These are the open, high, low, close and volume. A field's pieces are joined when it is first read.
    _pieces: list[_Pieces]
    _earlier: Collection[Traded] = ()  # the prices that `extended` made these from, while they are in use

    def __init__(
        self, open: Matrix, high: Matrix, low: Matrix, close: Matrix, volume: Matrix, dividend: Matrix, split: Matrix
    ) -> None:
        self._pieces = [[frozen(values)] for values in (open, high, low, close, volume)]
        self.shape = self.close.shape
        dividend = frozen(dividend)
        split = frozen(split)
        column, row = np.nonzero(((dividend != 0) | (split != 1)).T)
        self.events = Events.of(column, row, dividend[row, column], split[row, column], self.close[row, column])

    @classmethod
    def of(cls, pieces: list[_Pieces], events: Events, carried: Floats | None = None) -> Traded:
        """Make traded prices from arrays that already exist, without copying them.

        `pieces` has the open, high, low, close and volume, each as a list of consecutive blocks of rows. `carried` has
        the value and the number of shares that one share had grown to before the first row.
        """
        traded = cls.__new__(cls)
        traded._pieces = pieces
        traded.events = events
        if carried is not None:
            traded._carried = carried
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
        """The cash paid per share on each bar, and 0 where there is no dividend."""
        return self._spread(self.events.dividend, 0.0)

    @cached_property
    def split(self) -> Matrix:
        """The new shares per old share on each bar, and 1 where there is no split."""
        return self._spread(self.events.split, 1.0)

    def adjusted(self, field: int) -> Matrix:
        """Return one of the FIELDS as strategies see it, adjusted for the events up to each row.

        A price becomes a total-return price. The volume is counted in the shares of the first row.
        """
        growth, shares = self._carried
        first, factors = (shares, self.events.split) if field == VOLUME else (growth, self.events.growth)
        if (factors == 1).all() and (first == 1).all():
            return self[field]
        result = self._accumulated(first, factors)
        start = 0
        apply = np.divide if field == VOLUME else np.multiply
        for piece in self._pieces[field]:
            rows = result[start : start + len(piece)]
            apply(piece, rows, out=rows)
            start += len(piece)
        return frozen(result)

    def rows(self, which: Selection) -> Traded:
        """Return some rows, in rising order. Unless they are the first rows, their adjusted prices start afresh."""
        if not isinstance(which, slice) or which.step is not None:
            kept = np.arange(self.shape[0])[which]
            events = self.events.renumbered("row", kept, self.shape[0])
            return Traded.of([[values[kept]] for values in self[: VOLUME + 1]], events)
        start, stop, _ = which.indices(self.shape[0])
        parts = [_cut(pieces, start, stop) for pieces in self._pieces]
        if 8 * (stop - start) < self.shape[0]:  # as views, a few rows would keep all the others in memory
            parts = [[_stacked(pieces)] for pieces in parts]
        events = self.events.take((start <= self.events.row) & (self.events.row < stop))
        return Traded.of(parts, events._replace(row=events.row - start), None if start else self._carried)

    def since(self, row: int) -> Traded:
        """Return the rows from `row` on, with the same adjusted prices that they have here."""
        later = self.rows(slice(row, None))
        passed = self.events.take(self.events.row < self.shape[0] - later.shape[0])
        later._carried = self._carried.copy()
        np.multiply.at(later._carried.T, passed.column, np.c_[passed.growth, passed.split])
        return later

    def columns(self, which: Selection) -> Traded:
        """Return the prices of the symbols in some rising columns. For a slice, no array is copied."""
        if isinstance(which, slice):
            start, stop, _ = which.indices(self.shape[1])
            events = self.events.take(slice(*self.events.column.searchsorted([start, stop])))
            events = events._replace(column=events.column - start)
        else:
            events = self.events.renumbered("column", which, self.shape[1])
        return Traded.of(
            [[piece[:, which] for piece in pieces] for pieces in self._pieces], events, self._carried[:, which]
        )

    def extended(self, later: Traded) -> Traded:
        """Return these prices followed by later rows of the same symbols. The old rows are seldom copied."""
        events = Events.joined([self.events, later.events._replace(row=later.events.row + self.shape[0])])
        pieces = [_merged(ours + theirs) for ours, theirs in zip(self._pieces, later._pieces, strict=True)]
        longer = Traded.of(pieces, events.take(np.argsort(events.column, kind="stable")), self._carried)
        longer._earlier = WeakSet([*self._earlier, self])
        return longer

    def continues(self, earlier: Traded) -> bool:
        """Whether these prices are `earlier` itself, or were made from it by `extended`."""
        return earlier is self or earlier in self._earlier

    def replacing(self, **fields: Matrix) -> Traded:
        """Return a copy with other arrays for some of the FIELDS."""
        return Traded(**dict(zip(FIELDS, self, strict=True)) | fields)

    @overload
    def __getitem__(self, field: int) -> Matrix: ...
    @overload
    def __getitem__(self, field: slice) -> list[Matrix]: ...
    def __getitem__(self, field: int | slice) -> Any:
        if isinstance(field, slice):
            return [getattr(self, name) for name in FIELDS[field]]
        return getattr(self, FIELDS[field])

    def __len__(self) -> int:
        return len(FIELDS)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the weak references to earlier prices, which cannot be pickled."""
        return vars(self) | {"_earlier": ()}

    @cached_property
    def _carried(self) -> Floats:
        """The factors with which each symbol's adjusted prices and volumes start, as `2 × symbol`.

        They are 1, unless these rows were cut from a longer history that had splits or dividends before them.
        """
        return np.ones((2, self.shape[1]))

    def _whole(self, field: int) -> Matrix:
        """Join the pieces of one field into one read-only array, and keep that array in place of the pieces."""
        pieces = self._pieces[field]
        whole = frozen(pieces[0] if len(pieces) == 1 else _stacked(pieces))
        self._pieces[field] = [whole]  # this frees the arrays that the pieces were cut from
        return whole

    def _spread(self, values: Floats, otherwise: float) -> Matrix:
        """Return a `time × symbol` array with one of `values` at the place of each event, and `otherwise` elsewhere."""
        array = np.full(self.shape, otherwise, order="F")
        array[self.events.row, self.events.column] = values
        return frozen(array)

    def _accumulated(self, first: Floats, factors: Floats) -> Matrix:
        """Return `time × symbol` adjustment factors: each symbol's `first` value times its events' `factors` so far.

        The product stays level from one event to the next, so each level is computed once and then repeated.
        """
        rows, symbols = self.shape
        firsts = self.events.column.searchsorted(np.arange(symbols))
        starts = np.insert(self.events.column * rows + self.events.row, firsts, np.arange(symbols) * rows)
        levels = np.insert(factors, firsts, first)
        for own in np.split(levels, firsts[1:] + np.arange(1, symbols)):
            np.multiply.accumulate(own, out=own)
        return np.repeat(levels, np.diff(starts, append=rows * symbols)).reshape(self.shape, order="F")


def frozen(values: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
    """Return an array as read-only and column-major. If it already has that layout and type, it is not copied."""
    values = np.asfortranarray(values, dtype=dtype)
    values.flags.writeable = False
    return values


def _stacked(pieces: _Pieces) -> Matrix:
    """Join stretches of rows into one new column-major array."""
    return np.concatenate(pieces, out=np.empty((sum(map(len, pieces)), pieces[0].shape[1]), order="F"))


def _cut(pieces: _Pieces, start: int, stop: int) -> _Pieces:
    """Slice rows `start` up to `stop` out of an array that is stored in pieces, without joining or copying them.

    An empty slice is one empty piece, which still has the number of columns.
    """
    parts = []
    for piece in pieces:
        parts.append(piece[max(start, 0) : max(stop, 0)])
        start -= len(piece)
        stop -= len(piece)
    return [part for part in parts if len(part)] or parts[:1]


def _merged(pieces: _Pieces) -> _Pieces:
    """Join the last pieces of an array that grows by rows, until each is under half as long as the one before it.

    So adding a row seldom copies many rows, and the pieces stay few.
    """
    while len(pieces) > 1 and len(pieces[-2]) <= 2 * len(pieces[-1]):
        pieces = [*pieces[:-2], _stacked(pieces[-2:])]
    return pieces

"""The inputs of one batch of rows after another.

Every number for a bar comes from one forward pass over that bar and earlier ones. So it has the same bits however many
bars follow, and wherever the batches are cut. A new row costs the same after any length of history.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from strategies.eligibility import Mask
from strategies.forecasting.inputs import features, residuals
from strategies.forecasting.inputs.batch import LIMIT, WARM_UP, Batch, Floats, Indexes, Rows
from strategies.forecasting.inputs.factors import Exposures

BUILT_IN = tuple(features.MEANINGS | residuals.MEANINGS)
BATCH_CELLS = 2**16  # few enough that their inputs stay in the processor's cache
STRETCH_CELLS = 2**21  # whose total-return prices are made at a time


def meanings(window: int, own: Iterable[str]) -> dict[str, str]:
    """By name, for the columns of `Inputs.everything`."""
    earlier = {f"return_{back}_ago": f"the return of the bar {back} before this one" for back in range(1, window + 1)}
    return features.MEANINGS | residuals.MEANINGS | earlier | dict.fromkeys(own, "your own")


class Inputs(NamedTuple):
    """One entry for each bar of a member that can be forecast, by time and then by name, for some whole rows."""

    built_in: Floats
    extra: Floats  # the window of earlier returns, and then the user's own inputs
    volatility: Matrix  # per bar; the unit of the inputs and of what is forecast
    row: Indexes
    column: Indexes
    loadings: Floats  # these two are its `Exposures`
    in_basis: Mask

    @classmethod
    def joined(cls, parts: Iterable["Inputs"]) -> "Inputs":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def part(self, which: slice | Indexes | Mask) -> "Inputs":
        return Inputs._make(values[which] for values in self)

    def without_residuals(self) -> Floats:
        return np.hstack([self.built_in[:, : len(features.MEANINGS)], self.extra])

    def everything(self) -> Floats:
        return np.hstack([self.built_in, self.extra])

    def hedge(self, returns: Matrix) -> Matrix:
        """An expected return for each entry, without the bets on factors that hide in it.

        What all the members share is one bet, where the rest are many. So it is divided by the root of their number.
        """
        rows, scaled = Rows(self.row), returns / self.volatility
        mean = rows.mean(scaled)
        own = (scaled - mean).astype(np.float32)
        residual = own - Exposures(self.loadings, self.in_basis).explained(own, rows)
        return np.asarray((residual + mean / np.sqrt(rows.sizes())) * self.volatility)


class Scanner:
    """Reads a market's rows in order, each once. Symbols come by name, so the order they were listed in is lost."""

    def __init__(self, bars: Bars, window: int = 0) -> None:
        self.row = 0  # the next to be read
        self._window, self._order, self._ages = window, np.argsort(bars.symbols), np.zeros(len(bars.symbols), np.intp)
        self._features = features.Features(len(bars.symbols), bars.intraday)
        self._residuals = residuals.Residuals(len(bars.symbols))

    def scan(
        self, bars: Bars, own: Mapping[str, Matrix] | None = None, since: int = 0, cuts: Sequence[int] = ()
    ) -> Iterator[Inputs]:
        """Read the rest of the bars, and give the inputs of the rows from `since` on. A batch begins at each cut."""
        seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
        self._features.make_room(seconds, self.row)
        step = max(1, BATCH_CELLS // len(bars.symbols))
        while (start := self.row) < len(bars):
            stretch = bars.since(start).head(step * (STRETCH_CELLS // BATCH_CELLS))
            inner = {cut - start for cut in (since, *cuts) if start < cut < start + len(stretch)}
            for begin, end in itertools.pairwise(sorted({*range(0, len(stretch), step), *inner, len(stretch)})):
                inputs = self._read(stretch, slice(begin, end), seconds[start:], wanted=start + begin >= since)
                self.row = start + end
                if len(inputs.row):
                    yield _with_own(inputs._replace(row=inputs.row + start), own or {})

    def _read(self, bars: Bars, rows: slice, seconds: Indexes, wanted: bool) -> Inputs:
        present = ~np.isnan(bars.close[rows].T[self._order])  # place × row
        row, place = np.nonzero(present.T)
        ages = self._ages[:, None] + present.cumsum(axis=1)
        self._ages, age = ages[:, -1], ages[place, row] - 1
        entries = np.empty(present.shape, np.intp)
        entries[place, row] = np.arange(len(row))

        column, at = self._order[place], row + rows.start
        cell, member = column * len(bars) + at, bars.members[at, column]
        ready = member & (age >= WARM_UP) & wanted
        open_, high, low, close, volume = (
            values.ravel("F").take(cell) for values in (bars.open, bars.high, bars.low, bars.close, bars.volume)
        )
        slot = np.where(ready, np.cumsum(ready) - 1, -1)
        batch = Batch(open_, high, low, close, volume, seconds[at], place.copy(), age, slot, entries[present])

        at, column = at[ready], column[ready]
        table, window = (np.empty((len(at), width), np.float32) for width in (len(BUILT_IN), self._window))
        volatility = self._features.describe(batch, table, window)
        exposures = self._residuals.describe(batch, row, member, table)
        members = Rows(at)
        features.add_market(table, members)
        residuals.add_settings(table, members, bars.times[at[members.edges[:-1]]], volatility, exposures)
        for values in (table, window):
            np.clip(values, -LIMIT, LIMIT, out=values)
        return Inputs(table, window, volatility, at, column, *exposures)


def _with_own(inputs: Inputs, own: Mapping[str, Matrix]) -> Inputs:
    if not own:
        return inputs
    columns = [values[inputs.row, inputs.column].astype(np.float32) for values in own.values()]
    return inputs._replace(extra=np.column_stack([inputs.extra, *columns]))

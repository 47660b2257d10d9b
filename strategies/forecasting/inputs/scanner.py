"""The scanner reads a market's bars in order, and yields the models' inputs a batch of rows at a time.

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
from strategies.forecasting.inputs.batch import LIMIT, WARM_UP, Batch, Floats, Indexes, RowGroups
from strategies.forecasting.inputs.factors import Exposures

# These are the names of the built-in inputs, in the order of their columns.
BUILT_IN = tuple(features.MEANINGS | residuals.MEANINGS)
BATCH_CELLS = 2**16  # A batch has this many bars, few enough that their inputs stay in the processor's cache.
STRETCH_CELLS = 2**21  # Adjusted prices are computed for this many bars at a time, to bound memory.


def meanings(window: int, user_features: Iterable[str]) -> dict[str, str]:
    """Return the description of each input by its name, in the order of the columns of `ModelInputs.table`."""
    earlier = {f"return_{back}_ago": f"the return of the bar {back} before this one" for back in range(1, window + 1)}
    return features.MEANINGS | residuals.MEANINGS | earlier | dict.fromkeys(user_features, "your own")


class ModelInputs(NamedTuple):
    """The models' inputs for some whole rows, with an entry for each bar of a member that can be forecast.

    Entries are ordered by time and then by symbol name.
    """

    table: Floats  # entry × input: BUILT_IN, then the window of earlier returns, and then the user's own features
    volatility: Matrix  # per bar; the unit of the inputs and of what is forecast
    row: Indexes  # With `column`, this locates each entry in the bars.
    column: Indexes
    loadings: Floats  # This and `in_basis` are the fields of `Exposures`.
    in_basis: Mask

    def hedge(self, returns: Matrix) -> Matrix:
        """Return each entry's expected return without the part that the market's factors explain.

        The members' mean on each row is kept, but divided by the root of their number, because it is a single bet where
        the symbols' own residuals are many.
        """
        rows = RowGroups(self.row)
        scaled = returns / self.volatility
        mean = rows.mean(scaled)
        relative = (scaled - mean).astype(np.float32)
        residual = relative - Exposures(self.loadings, self.in_basis).explained(relative, rows)
        return np.asarray((residual + mean / np.sqrt(rows.sizes())) * self.volatility)


class Scanner:
    """Computes the models' inputs from a market's rows, which it reads in order and only once.

    Symbols are taken in alphabetical order, so that the order in which a user listed them changes no result.
    """

    def __init__(self, bars: Bars, window: int = 0) -> None:
        """Start before the first row of these bars. `window` is how many earlier returns become inputs."""
        self.row = 0  # the next row to be read
        self._window = window
        self._order = np.argsort(bars.symbols)
        self._ages = np.zeros(len(bars.symbols), np.intp)  # how many bars of each symbol have been read
        self._history = features.RecentHistory(len(bars.symbols), bars.intraday)
        self._residuals = residuals.Residuals(len(bars.symbols))

    def scan(
        self, bars: Bars, user_features: Mapping[str, Matrix] | None = None, since: int = 0, cuts: Sequence[int] = ()
    ) -> Iterator[ModelInputs]:
        """Read the rows that have not been read yet, and yield the inputs of the rows from `since` on, in batches.

        Rows before `since` only update the running state. A new batch begins at each row in `cuts`, so that no batch
        straddles a refit.
        """
        seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
        self._history.make_room(seconds, self.row)
        step = max(1, BATCH_CELLS // len(bars.symbols))
        while (start := self.row) < len(bars):
            stretch = bars.since(start).head(step * (STRETCH_CELLS // BATCH_CELLS))
            inner = {cut - start for cut in (since, *cuts) if start < cut < start + len(stretch)}
            for begin, end in itertools.pairwise(sorted({*range(0, len(stretch), step), *inner, len(stretch)})):
                inputs = self._read_batch(stretch, slice(begin, end), seconds[start:], wanted=start + begin >= since)
                self.row = start + end
                row = inputs.row + start
                own = [values[row, inputs.column].astype(np.float32) for values in (user_features or {}).values()]
                if len(row):
                    yield inputs._replace(table=np.column_stack([inputs.table, *own]) if own else inputs.table, row=row)

    def _read_batch(self, bars: Bars, rows: slice, seconds: Indexes, wanted: bool) -> ModelInputs:
        """Update the running state with these rows of `bars`, and return the inputs of the bars that can be forecast.

        A bar can be forecast if its symbol is a member and has finished its warm-up. If `wanted` is False, no inputs
        are returned. `seconds` has the time of each row of `bars`.
        """
        present = ~np.isnan(bars.close[rows].T[self._order])  # place × row
        row, place = np.nonzero(present.T)
        ages = self._ages[:, None] + present.cumsum(axis=1)
        self._ages = ages[:, -1]
        age = ages[place, row] - 1
        entries = np.empty(present.shape, np.intp)
        entries[place, row] = np.arange(len(row))

        column = self._order[place]
        bar_row = row + rows.start
        cell = column * len(bars) + bar_row
        member = bars.members[bar_row, column]
        ready = member & (age >= WARM_UP) & wanted
        open_, high, low, close, volume = (
            values.ravel("F").take(cell) for values in (bars.open, bars.high, bars.low, bars.close, bars.volume)
        )
        table_row = np.where(ready, np.cumsum(ready) - 1, -1)
        batch = Batch(open_, high, low, close, volume, seconds[bar_row], place.copy(), age, table_row, entries[present])

        bar_row = bar_row[ready]
        column = column[ready]
        table = np.empty((len(bar_row), len(BUILT_IN) + self._window), np.float32)
        volatility = self._history.compute(batch, table, self._window)
        exposures = self._residuals.compute(batch, row, member, table)
        members = RowGroups(bar_row)
        features.add_market(table, members)
        residuals.add_context(table, members, bars.times[bar_row[members.edges[:-1]]], volatility, exposures)
        np.clip(table, -LIMIT, LIMIT, out=table)
        return ModelInputs(table, volatility, bar_row, column, *exposures)

"""What the network is taught to forecast, and the bar on which each answer became known."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from data.bars import Bars, Matrix
from data.history import OPEN
from strategies.eligibility import Mask, member_rows
from strategies.forecasting.inputs.batch import Indexes, Rows
from strategies.forecasting.inputs.scanner import Inputs

NEVER = np.iinfo(np.int32).max
LIMIT = 30.0  # in units of volatility: one wild bar must not decide a fit

T = TypeVar("T", bound=tuple)  # type: ignore[type-arg]


class Labels(NamedTuple):
    """One for each of some `Inputs`, in units of its volatility. Those that are never known are 0."""

    close: Matrix  # the return from this close to the one `closes` bars later, per root of a bar
    ahead: Matrix  # from the next open to the open `horizon` bars later, per root of a bar: what an order can earn
    opening: Matrix  # the first bar of that
    known: Indexes  # the row by whose close all have happened; NEVER if the symbol stops being a member first
    period: Indexes  # the row, not counting those on which no member has a bar
    prompt: Mask  # whether no gap in its bars delayed the answer

    def excess_over_peers(self, outcome: Matrix) -> Matrix:
        """An outcome less the other members' mean on its row: the market's noise no longer hides which did better."""
        counted = np.stack([outcome * self.prompt, self.prompt])  # a delayed one would carry later news into the rest
        total, count = Rows(self.period).total(counted) - counted
        return np.asarray(outcome - total / np.maximum(count, 1))


class Future:
    """What came after each bar. A cell is a place in a flattened `time × symbol` array."""

    def __init__(self, bars: Bars) -> None:
        self._open, self._close = bars.traded.adjusted(OPEN).ravel("F"), bars.close.ravel("F")
        self._periods = np.cumsum(member_rows(bars)) - 1
        # The cell of the symbol's next bar, if it is a member then. Otherwise 0, which leads nowhere else.
        self._next = np.zeros(bars.close.size, np.min_scalar_type(-bars.close.size))
        for column in range(len(bars.symbols)):
            own, first = np.flatnonzero(~np.isnan(bars.close[:, column])), column * len(bars)
            self._next[first + own[:-1]] = (first + own[1:]) * bars.members[own[1:], column]
        self._next[0] = 0

    def labels(self, inputs: Inputs, horizon: int, closes: int = 1) -> Labels:
        """`closes` is at most `horizon`."""
        cells = [inputs.column * len(self._periods) + inputs.row]
        for _ in range(1 + horizon):
            cells.append(self._next.take(cells[-1]))
        answered, row, period = cells[-1] > 0, cells[-1] - (cells[0] - inputs.row), self._periods[inputs.row]
        prompt = answered & (self._periods.take(row, mode="clip") == period + 1 + horizon)

        def change(prices: Matrix, begin: int, bars: int) -> Matrix:
            returns = np.where(answered, prices.take(cells[begin + bars]) / prices.take(cells[begin]) - 1, 0)
            return np.asarray(np.clip(returns / bars**0.5 / inputs.volatility, -LIMIT, LIMIT))

        changes = change(self._close, 0, closes), change(self._open, 1, horizon), change(self._open, 1, 1)
        return Labels(*changes, np.where(answered, row, NEVER), period, prompt)


class Pending(Generic[T]):
    """Holds back the examples that the next refit may not know yet. Both methods return those that it may.

    Examples are a named tuple of arrays, with one entry each on the first axis.
    """

    def __init__(self) -> None:
        self._next_refit = -1
        self._waiting: list[tuple[T, Indexes]] = []

    def prepare_for(self, refit: int) -> list[T]:
        """From now on, let through all that is known by the close of this row."""
        waiting, self._waiting, self._next_refit = self._waiting, [], refit
        return [due for examples, known in waiting for due in self.add(examples, known)]

    def add(self, examples: T, known: Indexes) -> list[T]:
        due = known <= self._next_refit
        if due.all():
            return [examples]
        if (later := ~due & (known != NEVER)).any():
            self._waiting.append((_chosen(examples, later), known[later]))
        return [_chosen(examples, due)] if due.any() else []


def _chosen(examples: T, which: Mask) -> T:
    return type(examples)(*(values.compress(which, axis=0) for values in examples))

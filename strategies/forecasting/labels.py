"""This module computes the labels that the models learn to forecast, and the row on which each became known."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from data.bars import Bars, Matrix
from data.history import OPEN
from strategies.eligibility import Mask, member_rows
from strategies.forecasting.inputs.batch import Indexes, RowGroups
from strategies.forecasting.inputs.scanner import ModelInputs

NEVER = np.iinfo(np.int32).max  # stands for the row of a label that never becomes known
LIMIT = 30.0  # Labels are clipped to this many units of volatility, so that one wild bar cannot decide a fit.

T = TypeVar("T", bound=tuple)  # type: ignore[type-arg]


class Labels(NamedTuple):
    """The outcomes that followed each entry of some `ModelInputs`, in units of that entry's volatility.

    A return over n bars is divided by sqrt(n). An outcome that never becomes known is 0.
    """

    close: Matrix  # the return from this close to the close `closes` bars later
    ahead: Matrix  # the return from the next open to the open `horizon` bars after that, which an order can earn
    opening: Matrix  # the return from the next open to the open after that
    known: Indexes  # the row whose close reveals all three, or NEVER if the symbol stops being a member first
    period: Indexes  # the entry's own row, not counting the rows on which no member has a bar
    on_time: Mask  # whether the symbol missed no bar before the outcomes were known

    def excess_over_peers(self, outcome: Matrix) -> Matrix:
        """Return each entry's outcome less the mean outcome of the other members on its row.

        This removes the market's noise, which hides which symbols did better.
        """
        # A delayed outcome is left out of the mean, since it would leak later news into the other members' labels.
        counted = np.stack([outcome * self.on_time, self.on_time])
        total, count = RowGroups(self.period).total(counted) - counted
        return np.asarray(outcome - total / np.maximum(count, 1))


class Labeller:
    """Looks ahead in the bars to compute the labels for model inputs."""

    def __init__(self, bars: Bars) -> None:
        """Link each bar to the same symbol's next bar. A cell is an index into a flattened `time × symbol` array."""
        self._open = bars.traded.adjusted(OPEN).ravel("F")
        self._close = bars.close.ravel("F")
        self._periods = np.cumsum(member_rows(bars)) - 1
        # Each cell points to the symbol's next bar, if the symbol is a member then. Otherwise it points to cell 0.
        self._next = np.zeros(bars.close.size, np.min_scalar_type(-bars.close.size))
        for column in range(len(bars.symbols)):
            priced = np.flatnonzero(~np.isnan(bars.close[:, column]))
            first = column * len(bars)
            self._next[first + priced[:-1]] = (first + priced[1:]) * bars.members[priced[1:], column]
        self._next[0] = 0  # Cell 0 points to itself, so a broken chain stays at 0.

    def labels(self, inputs: ModelInputs, horizon: int, closes: int = 1) -> Labels:
        """Return the outcomes that followed each entry of `inputs`, counting bars in the symbol's own history.

        `closes` is how many bars ahead the close is taken, and `horizon` how many bars a position entered at the next
        open is held. `closes` must not exceed `horizon`.
        """
        # cells[k] will hold the cell of each entry's k-th next bar.
        cells = [inputs.column * len(self._periods) + inputs.row]
        for _ in range(1 + horizon):
            cells.append(self._next.take(cells[-1]))
        answered = cells[-1] > 0
        row = cells[-1] - (cells[0] - inputs.row)
        period = self._periods[inputs.row]
        on_time = answered & (self._periods.take(row, mode="clip") == period + 1 + horizon)

        def scaled_return(prices: Matrix, begin: int, bars: int) -> Matrix:
            """Return the clipped return over `bars` bars, starting `begin` bars after each entry, in label units."""
            returns = np.where(answered, prices.take(cells[begin + bars]) / prices.take(cells[begin]) - 1, 0)
            return np.asarray(np.clip(returns / bars**0.5 / inputs.volatility, -LIMIT, LIMIT))

        return Labels(
            close=scaled_return(self._close, 0, closes),
            ahead=scaled_return(self._open, 1, horizon),
            opening=scaled_return(self._open, 1, 1),
            known=np.where(answered, row, NEVER),
            period=period,
            on_time=on_time,
        )


class Pending(Generic[T]):
    """A queue that holds back training examples until their labels are known, so that no fit sees the future.

    Examples are a named tuple of arrays, with one entry each on the first axis.
    """

    def __init__(self) -> None:
        self._next_refit = -1
        self._waiting: list[tuple[T, Indexes]] = []

    def prepare_for(self, refit: int) -> list[T]:
        """Set the row of the next refit, and return the held examples whose labels are known by that row's close."""
        waiting = self._waiting
        self._waiting = []
        self._next_refit = refit
        return [due for examples, known in waiting for due in self.add(examples, known)]

    def add(self, examples: T, known: Indexes) -> list[T]:
        """Return the examples whose labels are known by the next refit, and hold the others back for a later one.

        `known` has the row on which each label becomes known. Examples whose labels are never known are dropped.
        """
        due = known <= self._next_refit
        if due.all():
            return [examples]
        if (later := ~due & (known != NEVER)).any():
            self._waiting.append((_select(examples, later), known[later]))
        return [_select(examples, due)] if due.any() else []


def _select(examples: T, mask: Mask) -> T:
    """Return a named tuple of arrays like `examples`, with only the entries where `mask` is True."""
    return type(examples)(*(values.compress(mask, axis=0) for values in examples))

"""The linear baseline is ridge regression on the network's inputs, refitted on the network's dates on earlier bars."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from strategies.forecasting.inputs.batch import Indexes, select
from strategies.forecasting.inputs.scanner import Scanner, meanings
from strategies.forecasting.labels import NEVER, Labeller
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters

# These penalties are per example. The first, which leaves only the mean, wins a tie.
PENALTIES = 10.0 ** np.arange(4, -2.1, -0.5)


class RidgeExamples(NamedTuple):
    """Training examples for ridge regression, with one entry each."""

    x: Matrix  # entry × input, with a last column of ones for the intercept
    y: Matrix  # the return to the close that is forecast, in units of volatility
    returns: Matrix  # the same return, unscaled
    known: Indexes  # the row by whose close that return is known


class Ridge:
    """Ridge regression that is updated from running sums, and chooses its own penalty out of sample.

    It is fitted with every one of PENALTIES, and uses the penalty whose earlier fits did best on later examples.
    """

    def __init__(self, width: int) -> None:
        """Start with no examples and zero weights. `width` is the number of inputs, including the column of ones."""
        self.weights = np.zeros(width)
        self.mean = 0.0
        self._gram = np.zeros((width, width))  # the sum of x.T @ x
        self._moment = np.zeros(width)  # the sum of x.T @ y
        self._total_return = 0.0
        self._fits = np.zeros((len(PENALTIES), width))  # the weights under each penalty
        self._errors = np.zeros(len(PENALTIES))
        self._waiting: list[RidgeExamples] = []

    def add(self, new: list[RidgeExamples], next_refit: int) -> None:
        """Score each penalty's current fit on the examples that are known by the next refit, and add them to the sums.

        The other examples wait for a later call, so that no fit sees the future.
        """
        batches = [*self._waiting, *new]
        waiting = (select(each, (each.known > next_refit) & (each.known != NEVER)) for each in batches)
        self._waiting = [each for each in waiting if len(each.y)]
        for batch in batches:
            x, y, returns, _ = select(batch, batch.known <= next_refit)
            gram = x.T @ x
            moment = x.T @ y
            # This is the sum of squared errors, less y @ y, which is the same for every penalty.
            self._errors += np.sum((self._fits @ gram - 2 * moment) * self._fits, axis=1)
            self._gram += gram
            self._moment += moment
            self._total_return += returns.sum()

    def refit(self) -> None:
        """Solve for the weights under every penalty, keep the best penalty's in `weights`, and update
        the mean return.
        """
        if count := self._gram[-1, -1]:
            penalised = np.diag([count] * (len(self._gram) - 1) + [0])
            self._fits = np.array([np.linalg.solve(self._gram + each * penalised, self._moment) for each in PENALTIES])
            self.weights = self._fits[self._errors.argmin()]
            self.mean = self._total_return / count


def mean_and_ridge(
    bars: Bars, hyperparameters: Hyperparameters, user_features: Mapping[str, Matrix]
) -> tuple[Matrix, Matrix]:
    """Return two baseline forecasts as `time × symbol` arrays: the members' mean return so far, and ridge's.

    Both are refitted walk-forward on the network's dates, and are 0 until the first fit.
    """
    universe = bars.universe
    window = hyperparameters.window
    closes = hyperparameters.closes
    ridge = Ridge(len(meanings(window, user_features)) + 1)
    labeller = Labeller(universe)
    refits = refit_rows(universe)
    upcoming = [*refits, len(bars)]
    mean, fitted = (np.zeros(universe.traded.shape, order="F") for _ in range(2))
    for inputs in Scanner(universe, window).scan(universe, user_features, cuts=refits):
        while upcoming[0] <= inputs.row[0]:
            ridge.refit()
            del upcoming[0]
            ridge.add([], upcoming[0])
        x = np.column_stack([inputs.table, np.ones(len(inputs.row))])
        labels = labeller.labels(inputs, closes)
        unit = inputs.volatility * closes**0.5
        mean[inputs.row, inputs.column] = ridge.mean
        fitted[inputs.row, inputs.column] = x @ ridge.weights * unit
        ridge.add([RidgeExamples(x, labels.close, labels.close * unit, labels.known)], upcoming[0])
    if universe is bars:
        return mean, fitted
    return mean[:, bars.columns_in_universe], fitted[:, bars.columns_in_universe]

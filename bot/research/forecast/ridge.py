"""The linear rival: ridge regression on the network's inputs, refitted on its dates and on earlier bars only."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from strategies.forecasting.inputs.scanner import Scanner, meanings
from strategies.forecasting.labels import Future, Pending
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters

PENALTIES = 10.0 ** np.arange(4, -2.1, -0.5)  # for each example. The first, which leaves only the mean, wins a tie


class Examples(NamedTuple):
    x: Matrix  # its last column is 1
    y: Matrix  # in units of volatility
    returns: Matrix


class Ridge:
    """Fitted with every penalty. It uses the one whose earlier fits did best on the examples that came after them."""

    def __init__(self, width: int) -> None:
        self.weights, self.mean = np.zeros(width), 0.0
        self._gram, self._moment, self._total = np.zeros((width, width)), np.zeros(width), 0.0
        self._fits, self._errors = np.zeros((len(PENALTIES), width)), np.zeros(len(PENALTIES))

    def add(self, due: list[Examples]) -> None:
        for x, y, returns in due:
            gram, moment = x.T @ x, x.T @ y
            self._errors += np.sum((self._fits @ gram - 2 * moment) * self._fits, axis=1)  # apart from y @ y
            self._gram += gram
            self._moment += moment
            self._total += returns.sum()

    def refit(self) -> None:
        if count := self._gram[-1, -1]:
            penalised = np.diag([count] * (len(self._gram) - 1) + [0])
            self._fits = np.array([np.linalg.solve(self._gram + each * penalised, self._moment) for each in PENALTIES])
            self.weights, self.mean = self._fits[self._errors.argmin()], self._total / count


def mean_and_ridge(bars: Bars, hyperparameters: Hyperparameters, own: Mapping[str, Matrix]) -> tuple[Matrix, Matrix]:
    """The pooled mean return so far, and ridge's forecast. Both are 0 until first fitted."""
    universe, window, closes = bars.universe, hyperparameters.window, hyperparameters.closes
    ridge, future, refits = Ridge(len(meanings(window, own)) + 1), Future(universe), refit_rows(universe)
    pending, coming = Pending[Examples](), [*refits, len(bars)]
    mean, fitted = (np.zeros(universe.traded.shape, order="F") for _ in range(2))
    pending.prepare_for(coming[0])
    for inputs in Scanner(universe, window).scan(universe, own, cuts=refits):
        while coming[0] <= inputs.row[0]:
            ridge.refit()
            del coming[0]
            ridge.add(pending.prepare_for(coming[0]))
        x = np.column_stack([inputs.built_in, inputs.extra, np.ones(len(inputs.row))])
        labels, unit = future.labels(inputs, hyperparameters.horizon, closes), inputs.volatility * closes**0.5
        mean[inputs.row, inputs.column], fitted[inputs.row, inputs.column] = ridge.mean, x @ ridge.weights * unit
        ridge.add(pending.add(Examples(x, labels.close, labels.close * unit), labels.known))
    if universe is bars:
        return mean, fitted
    return mean[:, bars.columns_in_universe], fitted[:, bars.columns_in_universe]

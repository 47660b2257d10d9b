"""Walk-forward forecasting: each bar is forecast by models, and a calibration, fitted only on earlier ones.

There are up to two models, one pretrained and one local. Each makes raw predictions of the calibration's PARTS and
SIDES, in units of volatility, and a raw prediction counts only by its share.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from sinnbot_runtime.threads import one_ahead
from strategies.forecasting.calibration import LOCAL, PARTS, PRETRAINED, SIDES, Calibration, Errors, Record
from strategies.forecasting.inputs.batch import Floats, Indexes, Rows
from strategies.forecasting.inputs.scanner import Inputs, Scanner
from strategies.forecasting.labels import Future, Pending
from strategies.forecasting.pretrained import Pretrained, is_daily, starting_rows
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters, Local, Model, ModelTrainer, NetworkTrainer

LEAST_EXAMPLES = 150
MOST_EXAMPLES = 1_000_000  # the newest, to bound the time that one refit takes
MOST_EXAMPLES_BESIDE_PRETRAINED = 300_000
DRIFT_PRIOR = 2500  # the bars of a user's own that count for as much as the pretrained mean return
MOST_DRIFT = 0.05  # of that mean return, in units of volatility: a calm bond fund does not earn what stocks do


class Setup(NamedTuple):
    """All that a forecast depends on, apart from the bars."""

    hyperparameters: Hyperparameters
    networks: tuple[Pretrained, ...]
    own: Mapping[str, Matrix]  # the user's inputs
    model: Model | None

    def refits(self, bars: Bars) -> list[int]:
        """The rows on which anything is fitted, or another pretrained network takes over."""
        return sorted({*refit_rows(bars), *starting_rows(bars, self.networks)})


class Estimates(NamedTuple):
    """Returns, each as in `Forecast`."""

    expected: Matrix
    usual: Matrix
    scale: Matrix
    outlook: Matrix
    hedged: Matrix


class Raw(NamedTuple):
    predictions: Floats  # model × part × side × entry
    log_scales: Floats  # model × entry


class Fit(NamedTuple):
    """Everything that was known at the close of `row`."""

    row: int
    hyperparameters: Hyperparameters
    pretrained: Pretrained | None
    local: Local | None
    drift: float  # the mean return of a bar so far
    drift_bars: int  # over how many
    calibration: Calibration

    def estimate(self, inputs: Inputs, raw: Raw | None = None) -> Estimates:
        """`raw` is what `predict` gives, if that is at hand."""
        closes, horizon = self.hyperparameters.closes, self.hyperparameters.horizon
        (predictions, log_scales), (shares, blend, _) = raw or self.predict(inputs), self.calibration
        parts = np.zeros((len(PARTS), len(inputs.row)))
        for model, part, side in zip(*np.nonzero(shares), strict=True):
            parts[part] += shares[model, part, side] * predictions[model, part, side]
        to_close, opening, rest = parts * inputs.volatility
        log_scale = (1 - blend) * log_scales[PRETRAINED] + blend * log_scales[LOCAL]
        scale = np.exp(log_scale, dtype=np.float64) * inputs.volatility * closes**0.5
        usual, outlook = self._usual_return(inputs.volatility) * closes, opening + rest * horizon**0.5
        return Estimates(usual + to_close * closes**0.5, usual, scale, outlook, inputs.hedge(outlook))

    def predict(self, inputs: Inputs) -> Raw:
        rows, count = Rows(inputs.row), len(inputs.row)
        predictions = np.zeros((2, len(PARTS), len(SIDES), count), np.float32)
        log_scales = np.zeros((2, count), np.float32)
        if self.pretrained:
            closes, horizon = self.hyperparameters.closes, self.hyperparameters.horizon
            centres, log_scales[:] = self.pretrained.predict(inputs.built_in, closes, horizon)
            means = rows.mean(centres)
            predictions[PRETRAINED, :, 0], predictions[PRETRAINED, :, 1] = means, centres - means
        if self.local:
            centres, log_scales[LOCAL] = self.local.predict(inputs)
            means = rows.mean(centres)
            soon, later = np.stack([means[:2], centres[2:] - means[2:]], axis=1)
            # What the next bar teaches is far less noisy than the days ahead, so it has a say in those too.
            predictions[LOCAL, :2], predictions[LOCAL, 2] = soon, (soon + later) / 2
            if not self.pretrained:
                log_scales[PRETRAINED] = log_scales[LOCAL]
        return Raw(predictions, np.clip(log_scales, -3, 3))

    def _usual_return(self, volatility: Matrix) -> Matrix:
        """What is expected of one bar before any model has its say."""
        if not self.pretrained:
            return np.full(len(volatility), self.drift)
        weight = self.drift_bars / (self.drift_bars + DRIFT_PRIOR)
        return weight * self.drift + (1 - weight) * np.minimum(self.pretrained.drift, MOST_DRIFT * volatility)


class Examples(NamedTuple):
    """What the local model and the usual return learn from."""

    table: Floats
    answers: Floats
    period: Indexes
    returns: Matrix


class Tested(NamedTuple):
    """Forecasts beside what happened, which the calibration learns from."""

    predictions: Floats  # entry × model × part × side
    outcomes: Matrix  # entry × part
    block: Indexes
    errors: Matrix  # entry × (the miss in units of volatility, that in units of the scale, each model's log-scale)


class Learner:
    """Takes in each batch of inputs, and at a refit uses all of them whose answers are known by then."""

    def __init__(self, bars: Bars, setup: Setup) -> None:
        self._setup, self._future = setup, Future(bars)
        self._local_refits, self._starts = refit_rows(bars), starting_rows(bars, setup.networks)
        hyperparameters, model = setup.hyperparameters, setup.model
        most = MOST_EXAMPLES_BESIDE_PRETRAINED if setup.networks and is_daily(bars) else MOST_EXAMPLES
        self._trainer = (
            NetworkTrainer(hyperparameters, most) if model is None else ModelTrainer(model, most, hyperparameters.seed)
        )
        self._record, self._errors = Record(len(bars) // hyperparameters.horizon + 1), Errors()
        self._returns, self._counts = np.zeros((2, len(bars)))  # by period, so that no sum depends on the batches
        self._examples, self._tested = Pending[Examples](), Pending[Tested]()
        self._pretrained: Pretrained | None = None
        self._local: Local | None = None

    def prepare_for(self, refit: int) -> None:
        self._take_examples(self._examples.prepare_for(refit))
        self._take_tested(self._tested.prepare_for(refit))

    def add(self, inputs: Inputs, forecast: tuple[Raw, Estimates] | None) -> None:
        closes, horizon = self._setup.hyperparameters.closes, self._setup.hyperparameters.horizon
        labels, unit = self._future.labels(inputs, horizon, closes), inputs.volatility * closes**0.5
        answers = [labels.close, labels.ahead, *map(labels.excess_over_peers, (labels.close, labels.ahead))]
        returns, table = labels.close * unit, self._trainer.table(inputs)
        examples = Examples(table, np.stack(answers, axis=1, dtype=np.float32), labels.period, returns / closes)
        self._take_examples(self._examples.add(examples, labels.known))
        if forecast:
            (predictions, log_scales), estimates = forecast
            outcomes = np.stack([labels.close, labels.opening, labels.ahead - labels.opening / horizon**0.5])
            missed = returns - estimates.expected
            errors = np.stack([missed / unit, missed / estimates.scale, *log_scales])
            tested = Tested(np.moveaxis(predictions, -1, 0), outcomes.T, labels.period // horizon, errors.T)
            self._take_tested(self._tested.add(tested, labels.known))

    def refit(self, row: int) -> Fit | None:
        """None while there is no model yet."""
        self._pretrained, periods = self._starts.get(row, self._pretrained), np.flatnonzero(self._counts)
        count = self._counts[periods].sum()
        if row in self._local_refits and count >= LEAST_EXAMPLES:
            self._local = self._trainer.fit()
        if not (self._pretrained or self._local):
            return None
        blend, quantiles = self._errors.calibrate(self._setup.hyperparameters.closes)
        # Beside a user's model the pretrained networks give only the range, so that its record is its own.
        shares = self._record.shares(pretrained=self._setup.model is None)
        calibration = Calibration(shares, blend if self._pretrained else 1.0, quantiles)
        drift = self._returns[periods].sum() / max(count, 1)
        return Fit(row, self._setup.hyperparameters, self._pretrained, self._local, drift, len(periods), calibration)

    def _take_examples(self, due: list[Examples]) -> None:
        for examples in due:
            self._trainer.add(examples.table, examples.answers)
            np.add.at(self._returns, examples.period, examples.returns)
            np.add.at(self._counts, examples.period, 1.0)

    def _take_tested(self, due: list[Tested]) -> None:
        for tested in due:
            self._record.add(tested.predictions, tested.outcomes, tested.block)
            self._errors.add(tested.errors)


def walk_forward(bars: Bars, setup: Setup, scanner: Scanner, fits: list[Fit]) -> Iterator[tuple[Inputs, Estimates]]:
    """Each batch of inputs that has a model, with its estimates. Each refit is added to `fits` before it serves."""
    refits, learner = setup.refits(bars), Learner(bars, setup)
    coming = refits.copy()

    def refit_through(row: int) -> None:
        while coming and coming[0] <= row:
            report("Fitting the network", len(refits) - len(coming), len(refits))
            if fit := learner.refit(coming.pop(0)):
                fits.append(fit)
            if coming:
                learner.prepare_for(coming[0])

    if coming:
        learner.prepare_for(coming[0])
    for inputs in one_ahead(scanner.scan(bars, setup.own, cuts=refits)):
        refit_through(inputs.row[0])
        forecast = None
        if fits:
            raw = fits[-1].predict(inputs)
            forecast = raw, fits[-1].estimate(inputs, raw)
            yield inputs, forecast[1]
        if coming:
            learner.add(inputs, forecast)
    refit_through(len(bars))
    if refits:
        report("Fitting the network", len(refits), len(refits))

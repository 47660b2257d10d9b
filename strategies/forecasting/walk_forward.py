"""Walk-forward forecasting predicts each bar with models, and a calibration, that were fitted only on earlier bars.

There are up to two models, one pretrained and one local. Each makes raw predictions of the calibration's PARTS and
SIDES, in units of volatility. The forecast is the sum of those predictions, each multiplied by its calibrated share.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from sinnbot_runtime.threads import read_ahead
from strategies.forecasting.calibration import (
    LOCAL,
    MARKET_SIDE,
    PARTS,
    PRETRAINED,
    SIDES,
    SYMBOL_SIDE,
    Calibration,
    RecentErrors,
    TrackRecord,
)
from strategies.forecasting.inputs.batch import Floats, Indexes, RowGroups
from strategies.forecasting.inputs.scanner import ModelInputs, Scanner
from strategies.forecasting.labels import Labeller, Pending
from strategies.forecasting.pretrained import Pretrained, is_daily, starting_rows
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters, LocalModel, NetworkTrainer, Regressor, RegressorTrainer

LEAST_EXAMPLES = 150  # the fewest examples on which the local model is fitted
MOST_EXAMPLES = 1_000_000  # Only this many of the newest examples are kept, to bound the time that one refit takes.
MOST_EXAMPLES_BESIDE_PRETRAINED = 300_000
DRIFT_PRIOR = 2500  # This many of the user's own bars count for as much as the pretrained mean return.
# The pretrained mean return is capped at this many units of volatility: a calm bond fund earns less than stocks.
MOST_DRIFT = 0.05


class ForecastSetup(NamedTuple):
    """All that a forecast depends on, apart from the bars."""

    hyperparameters: Hyperparameters
    networks: tuple[Pretrained, ...]
    user_features: Mapping[str, Matrix]  # standardised `time × symbol` arrays, by name
    model: Regressor | None

    def refits(self, bars: Bars) -> list[int]:
        """Return the rows on which the local model is refitted, or another set of pretrained networks takes over."""
        return sorted({*refit_rows(bars), *starting_rows(bars, self.networks)})


class Estimates(NamedTuple):
    """The returns that make up a forecast. The properties of `Forecast` with the same names describe them."""

    expected: Matrix
    usual: Matrix
    scale: Matrix
    outlook: Matrix
    hedged: Matrix


class RawForecast(NamedTuple):
    """Both models' predictions before calibration, in units of volatility. A missing model predicts 0."""

    predictions: Floats  # model × part × side × entry
    log_scales: Floats  # model × entry


class Fit(NamedTuple):
    """The models and calibration that were fitted at the close of `row`, and serve until the next refit."""

    row: int
    hyperparameters: Hyperparameters
    pretrained: Pretrained | None
    local: LocalModel | None
    drift: float  # the mean return of a bar so far
    drift_bars: int  # how many rows that mean covers
    calibration: Calibration

    def estimate(self, inputs: ModelInputs, raw: RawForecast | None = None) -> Estimates:
        """Return the calibrated forecast for each entry of `inputs`, as plain returns.

        Pass `raw` if `predict(inputs)` has already been called, to save running the models again.
        """
        closes = self.hyperparameters.closes
        horizon = self.hyperparameters.horizon
        predictions, log_scales = raw or self.predict(inputs)
        shares, blend, _ = self.calibration
        parts = np.zeros((len(PARTS), len(inputs.row)))
        for model, part, side in zip(*np.nonzero(shares), strict=True):
            parts[part] += shares[model, part, side] * predictions[model, part, side]
        to_close, opening, rest = parts * inputs.volatility
        log_scale = (1 - blend) * log_scales[PRETRAINED] + blend * log_scales[LOCAL]
        scale = np.exp(log_scale, dtype=np.float64) * inputs.volatility * closes**0.5
        usual = self._usual_return(inputs.volatility) * closes
        outlook = opening + rest * horizon**0.5
        return Estimates(usual + to_close * closes**0.5, usual, scale, outlook, inputs.hedge(outlook))

    def predict(self, inputs: ModelInputs) -> RawForecast:
        """Run both models on `inputs`, and return their uncalibrated predictions and log-scales.

        Each prediction is split into two sides: the members' mean on the row, and the symbol's difference from that. If
        there is only one model, its log-scale stands for both.
        """
        rows = RowGroups(inputs.row)
        count = len(inputs.row)
        predictions = np.zeros((2, len(PARTS), len(SIDES), count), np.float32)
        log_scales = np.zeros((2, count), np.float32)
        if self.pretrained:
            settings = self.hyperparameters
            centres, log_scales[:] = self.pretrained.predict(inputs.built_in, settings.closes, settings.horizon)
            means = rows.mean(centres)
            predictions[PRETRAINED, :, MARKET_SIDE] = means
            predictions[PRETRAINED, :, SYMBOL_SIDE] = centres - means
        if self.local:
            centres, log_scales[LOCAL] = self.local.predict(inputs)
            means = rows.mean(centres)
            # The first two targets give the market's side, and the two that are relative to peers the symbol's side.
            soon, later = np.stack([means[:2], centres[2:] - means[2:]], axis=1)
            # The close's target is far less noisy than the horizon's, so it serves the first two parts and half of the
            # last.
            predictions[LOCAL, :2] = soon
            predictions[LOCAL, 2] = (soon + later) / 2
            if not self.pretrained:
                log_scales[PRETRAINED] = log_scales[LOCAL]
        return RawForecast(predictions, np.clip(log_scales, -3, 3))

    def _usual_return(self, volatility: Matrix) -> Matrix:
        """Return the baseline return of one bar for entries with these volatilities, before any model adds to it.

        It is the mean return of the user's bars so far, shrunk toward the pretrained mean return if there is one.
        """
        if not self.pretrained:
            return np.full(len(volatility), self.drift)
        weight = self.drift_bars / (self.drift_bars + DRIFT_PRIOR)
        return weight * self.drift + (1 - weight) * np.minimum(self.pretrained.drift, MOST_DRIFT * volatility)


class LocalExamples(NamedTuple):
    """Training examples for the local model, with the returns from which the usual return is estimated."""

    table: Floats  # entry × input
    targets: Floats  # entry × 4
    period: Indexes
    returns: Matrix  # the plain return per bar, to the close that is forecast


class ResolvedForecasts(NamedTuple):
    """Past forecasts beside what then happened, which the calibration learns from."""

    predictions: Floats  # entry × model × part × side
    outcomes: Matrix  # entry × part
    block: Indexes
    errors: Matrix  # entry × 4, as `RecentErrors.add` takes them


class Learner:
    """Collects examples and past forecasts as the walk-forward goes, and makes a `Fit` of them at each refit.

    A refit uses only the examples whose labels are known by its row.
    """

    def __init__(self, bars: Bars, setup: ForecastSetup) -> None:
        """Prepare to learn from these bars, with our ensemble as the local model unless the user gave a model."""
        self._setup = setup
        self._labeller = Labeller(bars)
        self._local_refits = refit_rows(bars)
        self._pretrained_starts = starting_rows(bars, setup.networks)
        hyperparameters = setup.hyperparameters
        model = setup.model
        most = MOST_EXAMPLES_BESIDE_PRETRAINED if setup.networks and is_daily(bars) else MOST_EXAMPLES
        self._trainer = (
            NetworkTrainer(hyperparameters, most)
            if model is None
            else RegressorTrainer(model, most, hyperparameters.seed)
        )
        self._record = TrackRecord(len(bars) // hyperparameters.horizon + 1)
        self._errors = RecentErrors()
        # These are summed by period, so that no total depends on where the batches were cut.
        self._returns, self._counts = np.zeros((2, len(bars)))
        self._examples = Pending[LocalExamples]()
        self._resolved = Pending[ResolvedForecasts]()
        self._pretrained: Pretrained | None = None
        self._local: LocalModel | None = None

    def prepare_for(self, refit: int) -> None:
        """Set the row of the next refit, and take in the held-back examples and forecasts that are known by then."""
        self._take_examples(self._examples.prepare_for(refit))
        self._take_resolved(self._resolved.prepare_for(refit))

    def add(self, inputs: ModelInputs, forecast: tuple[RawForecast, Estimates] | None) -> None:
        """Label a batch of inputs, and queue it for training. If the batch was forecast, queue that for calibration.

        The local model has four targets: the return to the close, the return from the next open over the horizon, and
        each of those less the other members' mean.
        """
        closes = self._setup.hyperparameters.closes
        horizon = self._setup.hyperparameters.horizon
        labels = self._labeller.labels(inputs, horizon, closes)
        unit = inputs.volatility * closes**0.5
        targets = [labels.close, labels.ahead, *map(labels.excess_over_peers, (labels.close, labels.ahead))]
        returns = labels.close * unit
        table = self._trainer.table(inputs)
        examples = LocalExamples(table, np.stack(targets, axis=1, dtype=np.float32), labels.period, returns / closes)
        self._take_examples(self._examples.add(examples, labels.known))
        if forecast:
            (predictions, log_scales), estimates = forecast
            outcomes = np.stack([labels.close, labels.opening, labels.ahead - labels.opening / horizon**0.5])
            missed = returns - estimates.expected
            errors = np.stack([missed / unit, missed / estimates.scale, *log_scales])
            resolved = ResolvedForecasts(
                np.moveaxis(predictions, -1, 0), outcomes.T, labels.period // horizon, errors.T
            )
            self._take_resolved(self._resolved.add(resolved, labels.known))

    def refit(self, row: int) -> Fit | None:
        """Return the models and calibration to use from this row on, or None while there is no model yet.

        The local model is retrained only if the row is on its schedule and there are enough examples.
        """
        self._pretrained = self._pretrained_starts.get(row, self._pretrained)
        periods = np.flatnonzero(self._counts)
        count = self._counts[periods].sum()
        if row in self._local_refits and count >= LEAST_EXAMPLES:
            self._local = self._trainer.fit()
        if not (self._pretrained or self._local):
            return None
        blend, quantiles = self._errors.calibrate(self._setup.hyperparameters.closes)
        # Beside a user's model, the pretrained networks give only the range, so the scores are that model's alone.
        shares = self._record.shares(pretrained=self._setup.model is None)
        calibration = Calibration(shares, blend if self._pretrained else 1.0, quantiles)
        drift = self._returns[periods].sum() / max(count, 1)
        return Fit(row, self._setup.hyperparameters, self._pretrained, self._local, drift, len(periods), calibration)

    def _take_examples(self, due: list[LocalExamples]) -> None:
        """Hand examples whose labels are known to the trainer, and add their returns to the running mean return."""
        for examples in due:
            self._trainer.add(examples.table, examples.targets)
            np.add.at(self._returns, examples.period, examples.returns)
            np.add.at(self._counts, examples.period, 1.0)

    def _take_resolved(self, due: list[ResolvedForecasts]) -> None:
        """Add past forecasts whose outcomes are known to the track record and to the recent errors."""
        for resolved in due:
            self._record.add(resolved.predictions, resolved.outcomes, resolved.block)
            self._errors.add(resolved.errors)


def walk_forward(
    bars: Bars, setup: ForecastSetup, scanner: Scanner, fits: list[Fit]
) -> Iterator[tuple[ModelInputs, Estimates]]:
    """Go through the bars in order, refitting on schedule, and yield each batch of inputs with its estimates.

    Batches from before the first model are learned from but not yielded. Each new `Fit` is appended to `fits` before it
    is used. `scanner` must be new, and is left after the last row.
    """
    refits = setup.refits(bars)
    learner = Learner(bars, setup)
    upcoming = refits.copy()

    def refit_through(row: int) -> None:
        """Do every refit that is due on or before this row, and append the results to `fits`."""
        while upcoming and upcoming[0] <= row:
            report("Fitting the network", len(refits) - len(upcoming), len(refits))
            if fit := learner.refit(upcoming.pop(0)):
                fits.append(fit)
            if upcoming:
                learner.prepare_for(upcoming[0])

    if upcoming:
        learner.prepare_for(upcoming[0])
    for inputs in read_ahead(scanner.scan(bars, setup.user_features, cuts=refits)):
        refit_through(inputs.row[0])
        forecast = None
        if fits:
            raw = fits[-1].predict(inputs)
            estimates = fits[-1].estimate(inputs, raw)
            forecast = raw, estimates
            yield inputs, estimates
        if upcoming:
            learner.add(inputs, forecast)
    refit_through(len(bars))
    if refits:
        report("Fitting the network", len(refits), len(refits))

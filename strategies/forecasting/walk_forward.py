"""Walk-forward forecasting predicts each bar with a network, and a calibration, that learned only from earlier bars."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from sinnbot_runtime.threads import read_ahead
from strategies.forecasting.calibration import PRETRAINED_SHARE, Calibration, calibrate
from strategies.forecasting.inputs.batch import Floats, Indexes, joined, select
from strategies.forecasting.inputs.scanner import ModelInputs, Scanner
from strategies.forecasting.labels import HORIZONS, RANK_WEIGHTS, Labeller
from strategies.forecasting.pretrained import Pretrained, starting_rows
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import LEAST_EXAMPLES, Hyperparameters, Predictors, Regressor, train

MOST_EXAMPLES = 800_000  # Only this many of the newest examples are kept, to bound the time that one refit takes.
RANK_UNIT = 0.6  # what one deviation of a predicted rank has been worth, in units of volatility
USUAL_LOG_SCALE = -0.35  # the typical log-scale of a return, in units of volatility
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
        """Return the rows on which the network is refitted: those of the schedule, and where a newer one takes over."""
        return sorted({*refit_rows(bars), *starting_rows(bars, self.networks)})


class Estimates(NamedTuple):
    """The returns that make up a forecast. The properties of `Forecast` with the same names describe them."""

    expected: Matrix
    usual: Matrix
    scale: Matrix
    outlook: Matrix
    hedged: Matrix


class Examples(NamedTuple):
    """Past bars, each with its inputs, what was forecast from them, and what followed. A refit learns from these."""

    table: Floats
    row: Indexes
    ranks: Floats  # This and the next two are as in `Labels`.
    returns: Floats
    known: Indexes
    next_return: Matrix  # the plain return to the next close
    predicted: Floats  # the ranks that were predicted, before calibration
    error: Matrix  # of the expected return, in units of the forecast scale, or NaN if there was no forecast


class Fit(NamedTuple):
    """The network and calibration that were fitted at the close of `row`, and serve until the next refit."""

    row: int
    hyperparameters: Hyperparameters
    pretrained: Pretrained | None  # where the network started from
    predictors: Predictors
    drift: float  # the mean return of a bar, among the examples
    drift_bars: int  # how many rows that mean covers
    calibration: Calibration

    def estimate(self, inputs: ModelInputs, predicted: Floats | None = None) -> Estimates:
        """Return the calibrated forecast for each entry of `inputs`, as plain returns.

        Pass `predicted` if the ranks have already been predicted, to save doing so again.
        """
        if predicted is None:
            predicted = self.predictors.ranks.predict(inputs.table)
        closes = self.hyperparameters.closes
        ranks = predicted * (self.calibration.shares * RANK_UNIT / RANK_WEIGHTS)
        log_scales = self.predictors.scales.predict(inputs.table)[:, len(HORIZONS) :]
        nearness = [np.interp(np.log(closes), np.log(HORIZONS), each) for each in np.eye(len(HORIZONS))]
        log_scale = np.clip(np.sum(log_scales * nearness, axis=1), -3, 3)
        width = np.exp(np.clip(log_scale - USUAL_LOG_SCALE, -1, 1))  # A rank is worth more where the range is wider.
        to_close = (ranks[:, 0] + _after_first_bar(ranks, closes)) * width * inputs.volatility
        outlook = (ranks[:, 1] + _after_first_bar(ranks, self.hyperparameters.horizon)) * inputs.volatility
        usual = self._usual_return(inputs.volatility) * closes
        scale = np.exp(log_scale) * inputs.volatility * closes**0.5
        return Estimates(usual + to_close, usual, scale, outlook, inputs.hedge(outlook))

    def _usual_return(self, volatility: Matrix) -> Matrix:
        """Return the baseline return of one bar for entries with these volatilities, before the network adds to it.

        It is the mean return of the user's bars, shrunk toward the pretrained mean return if there is one.
        """
        if not self.pretrained:
            return np.full(len(volatility), self.drift)
        weight = self.drift_bars / (self.drift_bars + DRIFT_PRIOR)
        return weight * self.drift + (1 - weight) * np.minimum(self.pretrained.drift, MOST_DRIFT * volatility)


def _after_first_bar(ranks: Matrix, bars: int) -> Matrix:
    """Return the predicted return from the second bar to bar number `bars`, by adding up the stretches that it spans.

    The last columns of `ranks` are the stretches between HORIZONS. Nothing is predicted beyond the last of them.
    """
    lengths = np.diff(HORIZONS)
    covered = np.clip(bars - np.array(HORIZONS[:-1]), 0, lengths)
    return np.asarray(np.sum(ranks[:, -len(lengths) :] * (covered / lengths**0.5), axis=1))


def walk_forward(
    bars: Bars, setup: ForecastSetup, scanner: Scanner, fits: list[Fit]
) -> Iterator[tuple[ModelInputs, Estimates]]:
    """Go through the bars in order, refitting on schedule, and yield each batch of inputs with its estimates.

    Batches from before the first network are learned from but not yielded. Each new `Fit` is appended to `fits` before
    it is used. `scanner` must be new, and is left after the last row.
    """
    settings = setup.hyperparameters
    refits = setup.refits(bars)
    upcoming = refits.copy()
    starts = starting_rows(bars, setup.networks)
    labeller = Labeller(bars)
    batches: list[Examples] = []
    pretrained = None
    scanned = scanner.scan(bars, setup.user_features, cuts=refits)
    for inputs, labels in read_ahead((each, labeller.labels(each, settings.closes)) for each in scanned):
        next_return = labels.returns[:, 0] * inputs.volatility
        no_forecast = np.zeros_like(labels.ranks), np.full(len(next_return), np.nan)
        batch = Examples(
            inputs.table, inputs.row, labels.ranks, labels.returns, labels.known, next_return, *no_forecast
        )
        while upcoming and upcoming[0] <= inputs.row[0]:
            report("Fitting the network", len(refits) - len(upcoming), len(refits))
            row = upcoming.pop(0)
            pretrained = starts.get(row, pretrained)
            # Before the first batch there are no examples, since none of this batch's labels is known by the refit.
            examples = _examples_known_by(row, batches or [batch])
            if pretrained or len(examples.row) >= LEAST_EXAMPLES:
                fits.append(_refit(row, setup, pretrained, examples))
            del examples  # They take hundreds of megabytes in a large market.
        if fits:
            batch.predicted[:] = fits[-1].predictors.ranks.predict(inputs.table)
            estimates = fits[-1].estimate(inputs, batch.predicted)
            outcome = labels.close * inputs.volatility * settings.closes**0.5
            batch.error[:] = (outcome - estimates.expected) / estimates.scale
            yield inputs, estimates
        batches.append(batch)
        while sum(len(each.row) for each in batches[1:]) >= MOST_EXAMPLES:
            del batches[0]
    report("Fitting the network", len(refits), len(refits))


def _examples_known_by(row: int, batches: list[Examples]) -> Examples:
    """Return a copy of those of the newest MOST_EXAMPLES examples whose labels are known at the close of `row`.

    Only the first batch may reach back beyond that number. The batches are cut before they are joined, so that the
    large table is copied only once.
    """
    too_old = max(sum(len(each.row) for each in batches) - MOST_EXAMPLES, 0)
    newest = [select(batches[0], slice(too_old, None)), *batches[1:]]
    return joined([each if (each.known <= row).all() else select(each, each.known <= row) for each in newest])


def _refit(row: int, setup: ForecastSetup, pretrained: Pretrained | None, examples: Examples) -> Fit:
    """Return the network and calibration to use from this row on, given the examples whose labels are known by then."""
    settings = setup.hyperparameters
    predictors = train(pretrained, examples.table, examples.ranks, examples.returns, settings, setup.model)
    prior = PRETRAINED_SHARE if pretrained and setup.model is None else 0.0
    errors = examples.error[~np.isnan(examples.error)]
    calibration = calibrate(examples.predicted, examples.ranks, errors, settings.closes, prior)
    drift = examples.next_return.sum() / max(len(examples.row), 1)
    return Fit(row, settings, pretrained, predictors, drift, len(np.unique(examples.row)), calibration)

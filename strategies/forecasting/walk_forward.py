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
from strategies.forecasting.labels import HORIZONS, RANK_WEIGHTS, Labeller, Labels
from strategies.forecasting.pretrained import Pretrained, starting_rows
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import LEAST_EXAMPLES, Hyperparameters, Predictors, Regressor, train

MOST_EXAMPLES = 400_000  # Only this many of the newest examples are kept, to bound the time that one refit takes.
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
    ranks: Floats  # This and the next three are as in `Labels`.
    returns: Floats
    outcomes: Matrix
    known: Indexes
    next_return: Matrix  # the plain return to the next close
    predictions: Matrix  # of `outcomes`, before calibration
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

    def estimate(self, inputs: ModelInputs) -> Estimates:
        """Return the calibrated forecast for each entry of `inputs`, as plain returns."""
        closes = self.hyperparameters.closes
        ranks = self.predictors.ranks.predict(inputs.table) * (RANK_UNIT / RANK_WEIGHTS)
        log_scales = self.predictors.scales.predict(inputs.table)[:, len(HORIZONS) :]
        nearness = [np.interp(np.log(closes), np.log(HORIZONS), each) for each in np.eye(len(HORIZONS))]
        log_scale = np.clip(np.sum(log_scales * nearness, axis=1), -3, 3)
        width = np.exp(np.clip(log_scale - USUAL_LOG_SCALE, -1, 1))  # A rank is worth more where the range is wider.
        close_share, open_share = self.calibration.shares
        to_close = (ranks[:, 0] + _after_first_bar(ranks, closes)) * width * inputs.volatility * close_share
        outlook = (ranks[:, 1] + _after_first_bar(ranks, self.hyperparameters.horizon)) * inputs.volatility * open_share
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
    for inputs, labels in read_ahead((each, labeller.labels(each, settings.horizon, settings.closes)) for each in scanned):
        if not batches:  # A refit before the first batch finds no examples, but needs arrays of the right shapes.
            batches.append(select(_examples(inputs, labels), slice(0)))
        while upcoming and upcoming[0] <= inputs.row[0]:
            report("Fitting the network", len(refits) - len(upcoming), len(refits))
            row = upcoming.pop(0)
            pretrained = starts.get(row, pretrained)
            newest = select(joined(batches), slice(-MOST_EXAMPLES, None))
            examples = select(newest, newest.known <= row)
            if pretrained or len(examples.row) >= LEAST_EXAMPLES:
                fits.append(_refit(row, setup, pretrained, examples))
        examples = _examples(inputs, labels)
        if fits:
            estimates = fits[-1].estimate(inputs)
            yield inputs, estimates
            examples = _with_forecasts(examples, fits[-1], estimates, inputs.volatility)
        batches.append(examples)
        while sum(len(batch.row) for batch in batches[1:]) >= MOST_EXAMPLES:
            del batches[0]
    if refits:
        report("Fitting the network", len(refits), len(refits))


def _examples(inputs: ModelInputs, labels: Labels) -> Examples:
    """Return a batch of inputs and their labels as examples, with NaN in place of their forecasts."""
    next_return = labels.returns[:, 0] * inputs.volatility
    return Examples(
        inputs.table,
        inputs.row,
        labels.ranks,
        labels.returns,
        labels.outcomes,
        labels.known,
        next_return,
        predictions=labels.outcomes * np.nan,
        error=next_return * np.nan,
    )


def _with_forecasts(examples: Examples, fit: Fit, estimates: Estimates, volatility: Matrix) -> Examples:
    """Return the examples with the predictions and errors of the forecasts that `fit` made, for later calibration."""
    units = volatility[:, None] * np.sqrt(fit.hyperparameters.spans)
    calibrated = np.column_stack([estimates.expected - estimates.usual, estimates.hedged])
    return examples._replace(
        predictions=calibrated / units / fit.calibration.shares,
        error=(examples.outcomes[:, 0] * units[:, 0] - estimates.expected) / estimates.scale,
    )


def _refit(row: int, setup: ForecastSetup, pretrained: Pretrained | None, examples: Examples) -> Fit:
    """Return the network and calibration to use from this row on, given the examples whose labels are known by then."""
    settings = setup.hyperparameters
    predictors = train(pretrained, examples.table, examples.ranks, examples.returns, settings, setup.model)
    prior = PRETRAINED_SHARE if pretrained and setup.model is None else 0.0
    made = ~np.isnan(examples.error)
    calibration = calibrate(examples.predictions[made], examples.outcomes[made], examples.error[made], settings.spans, prior)
    drift = examples.next_return.sum() / max(len(made), 1)
    return Fit(row, settings, pretrained, predictors, drift, len(np.unique(examples.row)), calibration)

"""Walk-forward forecasting: each bar is forecast by models, and a calibration, fitted only on earlier ones.

There are up to two models, one pretrained and one local. Each makes raw predictions of the calibration's PARTS and
SIDES, in units of volatility, and a raw prediction counts only by its share.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.calibration import (
    LOCAL,
    PARTS,
    PRETRAINED,
    RECENT_ROWS,
    SIDES,
    Calibration,
    Record,
    best_blend,
    error_quantiles,
)
from strategies.forecasting.features import MARKET, Indexes
from strategies.forecasting.inputs import Inputs, compute_inputs
from strategies.forecasting.labels import Labels, compute_labels, excess_over_peers
from strategies.forecasting.pretrained import Pretrained, starting_rows
from strategies.forecasting.residuals import Market
from strategies.forecasting.schedule import refit_rows, spans
from strategies.forecasting.training import MOST_ROWS, Hyperparameters, Local, Model, ModelTrainer, Trainer

LEAST_EXAMPLES = 150
MOST_ROWS_BESIDE_PRETRAINED = 300_000
MOST_NEW_ROWS = 30_000  # that one refit adds to the recent errors, so that those of a wide market span years too
MARKET_NOISE = 0.3  # every symbol sees the same market on a bar; without noise, the network learns days by heart
DRIFT_PRIOR = 2500  # the bars of a user's own that count for as much as the pretrained mean return
MOST_DRIFT = 0.05  # of that mean return, in units of volatility: a calm bond fund does not earn what stocks do


class Setup(NamedTuple):
    """All that a forecast depends on, apart from the bars."""

    hyperparameters: Hyperparameters
    networks: tuple[Pretrained, ...]
    own: Mapping[str, Matrix]  # the user's inputs
    model: Model | None

    def inputs(self, market: Market, since: int = 0) -> Inputs:
        relative = self.model is not None or bool(starting_rows(market.bars, self.networks))
        return compute_inputs(market, self.hyperparameters.window, self.own, since, relative)

    def refits(self, bars: Bars) -> list[int]:
        """The rows on which anything is fitted, or another pretrained network takes over."""
        return sorted({*refit_rows(bars), *starting_rows(bars, self.networks)})


class Estimates(NamedTuple):
    """For each of some `Inputs`, as returns."""

    expected: Matrix  # to the close that is forecast
    scale: Matrix  # of its error
    outlook: Matrix  # above the usual, from the next open over the horizon


class Raw(NamedTuple):
    predictions: Matrix  # row × model × part × side
    log_scales: Matrix  # row × model


class Fit(NamedTuple):
    """Everything that was known at the close of `row`."""

    row: int
    hyperparameters: Hyperparameters
    pretrained: Pretrained | None
    local: Local | None
    baseline: Matrix  # the mean of the local model's first two answers
    drift: float  # the mean return of a bar so far
    drift_bars: int  # over how many
    calibration: Calibration

    def estimate(self, inputs: Inputs) -> tuple[Estimates, Raw]:
        closes, horizon = self.hyperparameters.closes, self.hyperparameters.horizon
        raw, volatility, (shares, blend, _) = self._raw(inputs), inputs.features.volatility, self.calibration
        parts = np.zeros((len(PARTS), len(volatility)))
        for model, part, side in zip(*np.nonzero(shares), strict=True):
            parts[part] += shares[model, part, side] * raw.predictions[:, model, part, side]
        to_close, opening, rest = parts * volatility
        log_scale = (1 - blend) * raw.log_scales[:, PRETRAINED] + blend * raw.log_scales[:, LOCAL]
        expected = self.usual_return(volatility) * closes + to_close * closes**0.5
        return Estimates(expected, np.exp(log_scale) * volatility * closes**0.5, opening + rest * horizon**0.5), raw

    def _raw(self, inputs: Inputs) -> Raw:
        bar = inputs.features.row - inputs.features.row[:1]
        count = np.bincount(bar)[bar]
        raw = Raw(np.zeros((len(bar), 2, len(PARTS), len(SIDES)), np.float32), np.zeros((len(bar), 2)))

        def members_mean(centres: Matrix) -> Matrix:
            return np.asarray(np.array([np.bincount(bar, centre)[bar] for centre in centres]) / count)

        if self.pretrained:
            closes, horizon = self.hyperparameters.closes, self.hyperparameters.horizon
            centres, raw.log_scales[:, PRETRAINED] = self.pretrained.predict(inputs.built_in(), closes, horizon)
            means = members_mean(centres)
            raw.predictions[:, PRETRAINED] = np.stack([means, centres - means]).T
        if self.local:
            outputs = self.local.predict(inputs)
            means = members_mean(outputs[:4])
            soon, later = np.stack([means[:2] - self.baseline[:, None], outputs[2:4] - means[2:]], axis=1)
            # What the next bar teaches is far less noisy than the days ahead, so it has a say in those too.
            raw.predictions[:, LOCAL] = np.stack([soon, soon, (soon + later) / 2]).transpose(2, 0, 1)
            raw.log_scales[:, LOCAL] = outputs[4]
        if not self.local:
            raw.log_scales[:, LOCAL] = raw.log_scales[:, PRETRAINED]
        if not self.pretrained:
            raw.log_scales[:, PRETRAINED] = raw.log_scales[:, LOCAL]
        return raw._replace(log_scales=np.clip(raw.log_scales, -3, 3))

    def usual_return(self, volatility: Matrix) -> Matrix | float:
        """What is expected of one bar before any model has its say."""
        if not self.pretrained:
            return self.drift
        weight = self.drift_bars / (self.drift_bars + DRIFT_PRIOR)
        return weight * self.drift + (1 - weight) * np.minimum(self.pretrained.drift, MOST_DRIFT * volatility)


def walk_forward(market: Market, setup: Setup) -> Iterator[tuple[Fit, Inputs, Estimates]]:
    """Each refit, with the inputs of the bars that it serves and its estimates for them."""
    bars, hyperparameters = market.bars, setup.hyperparameters
    if not (refits := setup.refits(bars)):
        return
    closes, horizon = hyperparameters.closes, hyperparameters.horizon
    inputs, local_refits, starts = setup.inputs(market), refit_rows(bars), starting_rows(bars, setup.networks)
    features = inputs.features
    labels = compute_labels(bars, features, horizon, closes)
    # In the order in which their answers became known, so that what a refit may learn from is a beginning.
    order = np.argsort(labels.known, kind="stable")
    trainer, known = _trainer(inputs, labels, order, setup), labels.known[order]
    returns = labels.close * features.volatility * closes**0.5
    totals = np.concatenate([[0.0], np.cumsum(returns[order]) / closes])
    outcomes = np.stack([labels.close, labels.opening, labels.ahead - labels.opening / horizon**0.5])
    past = Raw(np.zeros((len(order), 2, len(PARTS), len(SIDES)), np.float32), np.zeros((len(order), 2)))
    misses, errors = np.full((2, len(order)), np.nan)
    block, record, recorded = labels.period // horizon, Record(len(bars) // horizon + 1), 0
    pretrained, local, baseline, recent = None, None, np.zeros(2), order[:0]

    for done, (refit, until) in enumerate(spans(refits, len(bars))):
        report("Fitting the network", done, len(refits))
        count = int(np.searchsorted(known, refit, "right"))
        pretrained = starts.get(refit, pretrained)
        if refit in local_refits and count >= LEAST_EXAMPLES:
            local = trainer.fit(count, MOST_ROWS_BESIDE_PRETRAINED if pretrained else MOST_ROWS)
            baseline = local.predict(inputs.part(order[: count : 1 + count // 10_000]))[:2].mean(axis=1)
        if not (pretrained or local):
            continue
        new, recorded = order[recorded:count], count
        new = new[~np.isnan(errors[new])]
        record.add(past.predictions, outcomes, block, new)
        recent = np.concatenate([recent, new[:: 1 + len(new) // MOST_NEW_ROWS]])[-RECENT_ROWS:]
        blend = best_blend(misses[recent], past.log_scales[recent]) if pretrained else 1.0
        calibration = Calibration(record.shares(), blend, error_quantiles(errors[recent], closes))
        if setup.model is not None:  # its record is its own: the pretrained networks give only the range
            calibration.shares[PRETRAINED] = 0
        drift_bars = int(labels.period[order[count - 1]] - labels.period[0]) + 1 if count else 0
        fit = Fit(
            refit, hyperparameters, pretrained, local, baseline, totals[count] / max(count, 1), drift_bars, calibration
        )

        served = slice(*np.searchsorted(features.row, (refit, until)))
        part = inputs.part(served)
        estimates, (past.predictions[served], past.log_scales[served]) = fit.estimate(part)
        if setup.model is not None:
            past.predictions[served, PRETRAINED] = 0
        missed = returns[served] - estimates.expected
        misses[served], errors[served] = missed / (part.features.volatility * closes**0.5), missed / estimates.scale
        yield fit, part, estimates
    report("Fitting the network", len(refits), len(refits))


def _trainer(inputs: Inputs, labels: Labels, order: Indexes, setup: Setup) -> Trainer | ModelTrainer:
    outcomes = [labels.close, labels.ahead]
    outcomes += [excess_over_peers(outcome, inputs.features, labels) for outcome in outcomes]
    answers = np.stack(outcomes, axis=1, dtype=np.float32)[order]
    table = (inputs.features.inputs if setup.model is None else inputs.everything())[order]
    market, random = table[:, MARKET], np.random.default_rng(setup.hyperparameters.seed)
    market += random.standard_normal(market.shape, np.float32) * MARKET_NOISE
    if setup.model is None:
        return Trainer(table, answers, setup.hyperparameters)
    return ModelTrainer(table, answers, setup.model)

"""Walk-forward forecasting: each bar is forecast by a network, and a calibration, fitted only on earlier ones.

The network has four centres, each with its scale: the next close and the return ahead, as they are and
against the other symbols. The first two make its raw prediction for the market, and the other two that for one
symbol against the rest. A raw prediction counts only after shrinkage.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinn.network import Ensemble
from sinnbot_runtime.progress import report
from strategies.forecasting.calibration import error_quantiles, shrinkage
from strategies.forecasting.features import MARKET, Features, Indexes, compute_features
from strategies.forecasting.labels import Labels, compute_labels, excess_over_peers
from strategies.forecasting.schedule import spans
from strategies.forecasting.training import Hyperparameters, Trainer

LEAST_EXAMPLES = 150
PARTS = ("the next close", "the first bar from the next open", "the rest of the horizon")
# For each part's two predictions. Timing the market is one bet with the whole account, so it must prove itself first.
HURDLES = np.array([(0, 0), (3, 0), (3, 0)])
MARKET_NOISE = 0.3  # every symbol sees the same market on a bar; without noise, the network learns days by heart


class Estimates(NamedTuple):
    """For each of some `Features`, as returns."""

    expected: Matrix  # to the next close
    scale: Matrix  # of its error
    outlook: Matrix  # above the usual, from the next open over the horizon


class Fit(NamedTuple):
    """Everything that was fitted at the close of `row`."""

    row: int
    ensemble: Ensemble
    horizon: int
    drift: float  # the mean return so far
    baseline: Matrix  # the mean of the first two centres
    shrinkages: Matrix  # the share of each raw prediction that is kept
    error_quantiles: Matrix

    def estimate(self, features: Features) -> tuple[Estimates, Matrix]:
        """The estimates, and the raw predictions behind them: PARTS × (market, symbol) × row."""
        outputs = self.ensemble.predict(features.inputs).T.astype(np.float64)
        bar = features.row - features.row[:1]
        means = np.array([np.bincount(bar, centre)[bar] for centre in outputs[:4]]) / np.bincount(bar)[bar]
        soon, later = np.stack([means[:2] - self.baseline[:, None], outputs[2:4] - means[2:]], axis=1)
        # What the next bar teaches is far less noisy than the days ahead, so it has a say in those too.
        predictions = np.stack([soon, soon, (soon + later) / 2])
        shrunk = predictions * self.shrinkages[:, :, None]
        next_close, opening, rest = (shrunk[:, 0] + shrunk[:, 1]) * features.volatility
        scale = np.exp(np.clip(outputs[4], -3, 3)) * features.volatility
        return Estimates(self.drift + next_close, scale, opening + rest * self.horizon**0.5), predictions


def walk_forward(
    bars: Bars, hyperparameters: Hyperparameters, refits: list[int]
) -> Iterator[tuple[Fit, Features, Estimates]]:
    """Each refit, with the features of the bars that it serves and its estimates for them."""
    if not refits:
        return
    features = compute_features(bars, hyperparameters.window)
    labels = compute_labels(bars, features, hyperparameters.horizon)
    # In the order in which their answers became known, so that what a refit may learn from is a beginning.
    order = np.argsort(labels.known, kind="stable")
    trainer, known = _trainer(features, labels, order, hyperparameters), labels.known[order]
    returns = labels.next_close * features.volatility
    outcomes = np.stack(
        [labels.next_close, labels.opening, labels.ahead - labels.opening / hyperparameters.horizon**0.5]
    )
    drifts = np.cumsum(returns[order]) / np.arange(1, len(order) + 1)
    predictions, errors = np.zeros((len(PARTS), 2, len(order))), np.full(len(order), np.nan)

    for done, (refit, until) in enumerate(spans(refits, len(bars))):
        count = int(np.searchsorted(known, refit, "right"))
        if count < LEAST_EXAMPLES:
            continue
        report("Fitting the network", done, len(refits))
        ensemble = trainer.fit(count)
        baseline = ensemble.predict(trainer.inputs[: count : 1 + count // 10_000])[:, :2].mean(axis=0, dtype=np.float64)
        record = np.flatnonzero((labels.known <= refit) & ~np.isnan(errors))
        shrinkages = _shrinkages(
            predictions[:, :, record], outcomes[:, record], labels.period[record] // hyperparameters.horizon
        )
        fit = Fit(
            refit,
            ensemble,
            hyperparameters.horizon,
            drifts[count - 1],
            baseline,
            shrinkages,
            error_quantiles(errors[record]),
        )

        served = slice(*np.searchsorted(features.row, (refit, until)))
        part = features.part(served)
        estimates, predictions[:, :, served] = fit.estimate(part)
        errors[served] = (returns[served] - estimates.expected) / estimates.scale
        yield fit, part, estimates
    report("Fitting the network", len(refits), len(refits))


def _trainer(features: Features, labels: Labels, order: Indexes, hyperparameters: Hyperparameters) -> Trainer:
    outcomes = [labels.next_close, labels.ahead]
    outcomes += [excess_over_peers(outcome, features, labels) for outcome in outcomes]
    inputs = features.inputs[order]
    market = inputs[:, MARKET]
    market += np.random.default_rng(hyperparameters.seed).standard_normal(market.shape, np.float32) * MARKET_NOISE
    return Trainer(inputs, np.stack(outcomes, axis=1, dtype=np.float32)[order], hyperparameters)


def _shrinkages(predictions: Matrix, outcomes: Matrix, block: Indexes) -> Matrix:
    factors = np.zeros(HURDLES.shape)
    if not len(block):
        return factors
    for part, side in np.ndindex(HURDLES.shape):
        surprise = outcomes[part] - outcomes[part].mean()
        factors[part, side] = shrinkage(predictions[part, side], surprise, block, HURDLES.item(part, side))
    return factors

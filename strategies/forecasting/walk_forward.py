"""Walk-forward forecasting: each bar is forecast by a network, and a calibration, fitted only on earlier ones.

The network has four centres, each with its scale: the next close and the return ahead, as they are and
against the other symbols. The first two give its lean on the market, and the other two its lean on one symbol.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinn.network import Ensemble
from sinnbot_runtime.progress import report
from strategies.forecasting.calibration import error_quantiles, trust
from strategies.forecasting.features import MARKET, Indexes, Rows, describe
from strategies.forecasting.labels import Labels, against_the_others, label
from strategies.forecasting.schedule import spans
from strategies.forecasting.training import Settings, Trainer

LEAST_EXAMPLES = 150
PARTS = ("the next close", "the first bar from the next open", "the rest of the horizon")
# Of each part's leans. Timing the market is one bet with the whole account, so it must prove itself first.
DOUBTS = np.array([(0, 0), (3, 0), (3, 0)])
MARKET_BLUR = 0.3  # every symbol sees the same market on a bar; unblurred, the network learns days by heart


class Estimates(NamedTuple):
    """For each of some `Rows`, as returns."""

    expected: Matrix  # to the next close
    scale: Matrix  # of its error
    outlook: Matrix  # above the usual, from the next open over the horizon


class Fit(NamedTuple):
    """Everything that was fitted at the close of `row`."""

    row: int
    ensemble: Ensemble
    horizon: int
    drift: float  # the mean return so far
    usual: Matrix  # the mean of the first two centres
    trusts: Matrix  # in each lean
    error_quantiles: Matrix

    def estimate(self, rows: Rows) -> tuple[Estimates, Matrix]:
        """The estimates, and the leans behind them: PARTS × (market, symbol) × row."""
        outputs = self.ensemble.predict(rows.inputs).T.astype(np.float64)
        bar = rows.row - rows.row[:1]
        means = np.array([np.bincount(bar, centre)[bar] for centre in outputs[:4]]) / np.bincount(bar)[bar]
        soon, later = np.stack([means[:2] - self.usual[:, None], outputs[2:4] - means[2:]], axis=1)
        # What the next bar teaches is far less noisy than the days ahead, so it has a say in those too.
        leans = np.stack([soon, soon, (soon + later) / 2])
        believed = leans * self.trusts[:, :, None]
        next_close, opening, rest = (believed[:, 0] + believed[:, 1]) * rows.volatility
        scale = np.exp(np.clip(outputs[4], -3, 3)) * rows.volatility
        return Estimates(self.drift + next_close, scale, opening + rest * self.horizon**0.5), leans


def walk(bars: Bars, settings: Settings, refits: list[int]) -> Iterator[tuple[Fit, Rows, Estimates]]:
    """Each refit, with the rows that it serves and its estimates for them."""
    rows = describe(bars, settings.window)
    labels = label(bars, rows, settings.horizon)
    # In the order in which their answers became known, so that what a refit may learn from is a beginning.
    order = np.argsort(labels.known, kind="stable")
    trainer, known = _trainer(rows, labels, order, settings), labels.known[order]
    returns = labels.next_close * rows.volatility
    outcomes = np.stack([labels.next_close, labels.opening, labels.ahead - labels.opening / settings.horizon**0.5])
    drifts = np.cumsum(returns[order]) / np.arange(1, len(order) + 1)
    leans, errors = np.zeros((len(PARTS), 2, len(order))), np.full(len(order), np.nan)

    for done, (refit, until) in enumerate(spans(refits, len(bars))):
        count = int(np.searchsorted(known, refit, "right"))
        if count < LEAST_EXAMPLES:
            continue
        report("Fitting the network", done, len(refits))
        ensemble = trainer.fit(count)
        usual = ensemble.predict(trainer.inputs[: count : 1 + count // 10_000])[:, :2].mean(axis=0, dtype=np.float64)
        record = np.flatnonzero((labels.known <= refit) & ~np.isnan(errors))
        trusts = _trusts(leans[:, :, record], outcomes[:, record], rows.row[record] // settings.horizon)
        fit = Fit(refit, ensemble, settings.horizon, drifts[count - 1], usual, trusts, error_quantiles(errors[record]))

        served = slice(*np.searchsorted(rows.row, (refit, until)))
        part = rows.part(served)
        estimates, leans[:, :, served] = fit.estimate(part)
        errors[served] = (returns[served] - estimates.expected) / estimates.scale
        yield fit, part, estimates
    report("Fitting the network", len(refits), len(refits))


def _trainer(rows: Rows, labels: Labels, order: Indexes, settings: Settings) -> Trainer:
    outcomes = [labels.next_close, labels.ahead]
    outcomes += [against_the_others(outcome, rows, labels, settings.horizon) for outcome in outcomes]
    inputs = rows.inputs[order]
    market = inputs[:, MARKET]
    market += np.random.default_rng(settings.seed).standard_normal(market.shape, np.float32) * MARKET_BLUR
    return Trainer(inputs, np.stack(outcomes, axis=1, dtype=np.float32)[order], settings)


def _trusts(leans: Matrix, outcomes: Matrix, stretch: Indexes) -> Matrix:
    trusts = np.zeros(DOUBTS.shape)
    for part, side in np.ndindex(DOUBTS.shape) if len(stretch) else ():
        surprise = outcomes[part] - outcomes[part].mean()
        trusts[part, side] = trust(leans[part, side], surprise, stretch, DOUBTS.item(part, side))
    return trusts

"""Walk-forward forecasting: each bar is forecast by a network, and a calibration, fitted only on earlier ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinn.network import Ensemble
from strategies.calibration import Opinion, error_quantiles, trust
from strategies.features import Rows, describe
from strategies.fitting import Settings, Trainer
from strategies.labels import label
from strategies.progress import report

LEAST_EXAMPLES = 150


class Estimates(NamedTuple):
    """For each of some `Rows`, as returns."""

    expected: Matrix  # to the next close
    scale: Matrix  # of its error
    outlook: Matrix  # above the usual, from the next open over the horizon


class Fit(NamedTuple):
    """Everything that was fitted at the close of `row`."""

    row: int
    ensemble: Ensemble
    drift: float  # the mean return so far
    usual: Matrix  # the network's mean output for each label; what differs from it is its lean
    trusts: Matrix  # label × (market, own)
    error_quantiles: Matrix

    def estimate(self, rows: Rows) -> tuple[Estimates, list[Opinion]]:
        outputs = self.ensemble.predict(rows.inputs).astype(np.float64)
        opinions = [Opinion.split(outputs[:, i] - usual, rows.row) for i, usual in enumerate(self.usual)]
        next_close, ahead = (
            (opinion.market * market + opinion.own * own) * rows.volatility
            for opinion, (market, own) in zip(opinions, self.trusts, strict=True)
        )
        scale = np.exp(np.clip(outputs[:, 2], -3, 3)) * rows.volatility
        return Estimates(self.drift + next_close, scale, ahead), opinions


def walk(bars: Bars, settings: Settings, refits: list[int]) -> Iterator[tuple[Fit, Rows, Estimates]]:
    """Each refit, with the rows that it serves and its estimates for them."""
    rows = describe(bars, settings.window)
    labels = label(bars, rows, settings.horizon)
    # In the order in which their answers became known, so that what a refit may learn from is a beginning.
    order = np.argsort(labels.known, kind="stable")
    known, outcomes = labels.known[order], np.stack([labels.next_close, labels.ahead])
    trainer = Trainer(rows.inputs[order], np.ascontiguousarray(outcomes.T[order], np.float32), settings)
    returns = np.cumsum((labels.next_close * rows.volatility)[order])
    leans, errors = np.zeros((2, 2, len(order))), np.zeros(len(order))
    stretch = rows.row // settings.horizon
    first = None  # the first row that was forecast

    for done, (refit, until) in enumerate(zip(refits, [*refits[1:], len(bars)], strict=True)):
        count = int(np.searchsorted(known, refit, "right"))
        if count < LEAST_EXAMPLES:
            continue
        report("Fitting the network", done, len(refits))
        served = slice(*np.searchsorted(rows.row, (refit, until)))
        first = served.start if first is None else first
        record = first + np.flatnonzero(labels.known[first : served.start] <= refit)
        ensemble = trainer.fit(count)
        usual = ensemble.predict(trainer.inputs[: count : 1 + count // 20_000])[:, :2].mean(axis=0, dtype=np.float64)
        trusts = np.zeros((2, 2))
        for i, outcome in enumerate(outcomes[:, record] if len(record) else ()):
            trusts[i] = [trust(lean[record], outcome - outcome.mean(), stretch[record]) for lean in leans[i]]
        fit = Fit(refit, ensemble, returns[count - 1] / count, usual, trusts, error_quantiles(errors[record]))
        part = Rows(*(values[served] for values in rows))
        estimates, leans[:, :, served] = fit.estimate(part)
        errors[served] = (labels.next_close[served] * part.volatility - estimates.expected) / estimates.scale
        yield fit, part, estimates
    report("Fitting the network", len(refits), len(refits))

"""How far to believe each model, judged by how its earlier out-of-sample forecasts turned out."""

from typing import NamedTuple

import numpy as np

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled
from strategies.forecasting.inputs.batch import Floats, Indexes

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
STUDENT_QUANTILES = np.array([-2.015, -0.727, 0.0, 0.727, 2.015])  # the shape that the loss assumes
PRIOR_ROWS = 100  # what that shape counts for, against the record
RECENT_ROWS = 200_000
MOST_NEW_ROWS = 30_000  # that one refit adds to the recent errors, so that those of a wide market span years too
HALF_LIFE = 250  # blocks, or a quarter of a longer record: an edge fades as others find it
LEAST_BLOCKS = 10
PRIOR_VARIANCE = 0.06  # of the share of a prediction that comes true, around what is expected without a record
MOST_SHARE = 1.2
UNKNOWN = 1e12  # the variance of a share that has no record

PARTS = ("to the close", "the first bar from the next open", "the rest of the horizon")
SIDES = ("the members' mean", "one symbol against that")
PRETRAINED, LOCAL, OUTCOME, ONE = range(4)  # what is multiplied in a `Record`; the first two are the models
# By part and side. A pretrained network has been right elsewhere, and one fitted here has yet to be right anywhere.
PRETRAINED_SHARES = np.array([(1.0, 1.0), (0.5, 1.0), (0.0, 1.0)])
CARRYING_OVER = 0.6  # the chance, before there is a record, that those shares hold in a new market
INDEPENDENCE = np.array([[0.5], [0.5], [1.0]])  # the first two parts are largely one bar, which must count once
# Timing the market is one bet with the whole account, so it must prove itself first: a share under the root of this
# many standard errors is taken for luck.
HURDLES = np.array([(0, 0), (3, 0), (3, 0)])
BLENDS = np.linspace(0, 1, 5)
BLEND_PRIOR = 5.0  # the log-likelihood that a scale fitted here must gain to take over


class Calibration(NamedTuple):
    shares: Matrix  # model × part × side: how much of each raw prediction is kept
    blend: float  # from 0 for the pretrained log-scale to 1 for the local one
    error_quantiles: Matrix


class Record:
    """Sums of products of predictions and outcomes, by block of time: errors within one go together."""

    def __init__(self, blocks: int) -> None:
        self._sums = np.zeros((blocks, len(PARTS), len(SIDES), 4, 4))
        self._blocks = 0

    def add(self, predictions: Floats, outcomes: Matrix, block: Indexes) -> None:
        """Of `entry × model × part × side` predictions and `entry × part` outcomes."""
        _add_products(np.ascontiguousarray(predictions), np.ascontiguousarray(outcomes), block, self._sums)
        self._blocks = max(self._blocks, block.max() + 1)

    def shares(self, pretrained: bool) -> Matrix:
        """The local model is credited only with what the pretrained one, if it has a say, left unexplained."""
        ages = np.arange(self._blocks)[::-1]
        sums = np.moveaxis(self._sums[: self._blocks], 0, -1)  # part × side × value × value × block
        usual = sums[:, :, OUTCOME, ONE].sum(axis=-1) / np.maximum(sums[:, :, ONE, ONE].sum(axis=-1), 1)
        sums = sums * 0.5 ** (ages / max(HALF_LIFE, len(ages) / 4))
        products = sums[:, :, :2, OUTCOME] - usual[:, :, None, None] * sums[:, :, :2, ONE]

        slope, noise = _regress(products[:, :, PRETRAINED], sums[:, :, PRETRAINED, PRETRAINED])
        trust = _chance_of_carrying_over(slope, noise) if pretrained else 0.0
        kept = trust * _shrink(slope, noise, PRETRAINED_SHARES)
        left = products[:, :, LOCAL] - kept[:, :, None] * sums[:, :, PRETRAINED, LOCAL]
        slope, noise = _regress(left, sums[:, :, LOCAL, LOCAL])
        luck = HURDLES * noise / np.where(slope > 0, slope, np.inf)
        return np.stack([kept, _shrink(slope - luck, noise, 0.0)])


class Errors:
    """Recent errors, each as the miss in units of volatility, that in units of the scale, and both log-scales."""

    def __init__(self) -> None:
        self._recent = np.empty((0, 4))
        self._new: list[Matrix] = []

    def add(self, errors: Matrix) -> None:
        self._new.append(errors)

    def calibrate(self, closes: int) -> tuple[float, Matrix]:
        """The blend and the error's quantiles."""
        new, self._new = np.concatenate([self._recent[:0], *self._new]), []
        self._recent = np.concatenate([self._recent, new[:: 1 + len(new) // MOST_NEW_ROWS]])[-RECENT_ROWS:]
        return _best_blend(self._recent[:, 0], self._recent[:, 2:]), _error_quantiles(self._recent[:, 1], closes)


def _regress(products: Matrix, squares: Matrix) -> tuple[Matrix, Matrix]:
    """The share of a prediction that came true, and its variance, from each block's sums on the last axis."""
    enough = np.count_nonzero(squares, axis=-1) >= LEAST_BLOCKS
    total = np.where(enough, squares.sum(axis=-1), 1)
    slope = np.where(enough, products.sum(axis=-1) / total, 0)
    noise = np.sum((products - slope[..., None] * squares) ** 2, axis=-1) / total**2
    return slope, np.where(enough, np.maximum(noise, 1 / UNKNOWN), UNKNOWN)


def _shrink(slope: Matrix, noise: Matrix, prior: Matrix | float) -> Matrix:
    """Each share, drawn toward the prior as far as its noise allows."""
    return np.asarray(np.clip(prior + (slope - prior) / (1 + noise / PRIOR_VARIANCE), 0.0, MOST_SHARE))


def _chance_of_carrying_over(slope: Matrix, noise: Matrix) -> float:
    """That what the pretrained networks learned holds in this market, and not that it is worth nothing here."""
    spread = noise + PRIOR_VARIANCE
    evidence = (slope**2 / noise - (slope - PRETRAINED_SHARES) ** 2 / spread - np.log(spread / noise)) / 2
    log_odds = np.log(CARRYING_OVER / (1 - CARRYING_OVER)) + np.sum(evidence * INDEPENDENCE)
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _best_blend(misses: Matrix, log_scales: Matrix) -> float:
    """The mix of the two models' `row × model` log-scales under which these misses were likeliest."""
    pretrained, local = log_scales.T

    def surprise(blend: float) -> float:
        log_scale = pretrained + blend * (local - pretrained)
        return float(np.sum(log_scale + 3 * np.log1p((misses * np.exp(-log_scale)) ** 2 / 5))) + BLEND_PRIOR * blend

    return float(min(BLENDS, key=surprise))


def _error_quantiles(errors: Matrix, closes: int) -> Matrix:
    """At LEVELS, of forecast errors in units of the forecast scale. Those over several closes overlap."""
    if not len(errors):
        return STUDENT_QUANTILES
    weight = len(errors) / (len(errors) + PRIOR_ROWS * closes)
    return np.asarray(weight * np.quantile(errors, LEVELS) + (1 - weight) * STUDENT_QUANTILES)


@compiled(nogil=True, allocates=False)
def _add_products(predictions: Floats, outcomes: Matrix, block: Indexes, sums: Matrix) -> None:
    """Only those that the shares are found from."""
    for i in range(len(block)):
        for part in range(len(PARTS)):
            for side in range(len(SIDES)):
                total, outcome = sums[block[i], part, side], outcomes[i, part]
                for model in range(2):
                    prediction = np.float64(predictions[i, model, part, side])
                    total[model, LOCAL] += prediction * predictions[i, LOCAL, part, side]
                    total[model, OUTCOME] += prediction * outcome
                    total[model, ONE] += prediction
                total[PRETRAINED, PRETRAINED] += predictions[i, PRETRAINED, part, side] ** 2
                total[OUTCOME, ONE] += outcome
                total[ONE, ONE] += 1

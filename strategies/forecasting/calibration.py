"""Calibration decides how far to believe each model, from how its earlier out-of-sample forecasts turned out.

A model's raw prediction is split into PARTS (stretches of time) and SIDES (the market, and a symbol against it). Each
piece is multiplied by a "share": the slope of past outcomes on past predictions, shrunk toward a prior.
"""

from typing import NamedTuple

import numpy as np

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled
from strategies.forecasting.inputs.batch import Floats, Indexes

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)  # the probabilities at which quantiles are forecast
# These are the quantiles at LEVELS of Student's t with 5 degrees of freedom, which the networks' loss assumes.
STUDENT_QUANTILES = np.array([-2.015, -0.727, 0.0, 0.727, 2.015])
PRIOR_ROWS = 100  # STUDENT_QUANTILES count for as much as this many observed errors.
RECENT_ROWS = 200_000  # the most errors that are kept
MOST_NEW_ROWS = 30_000  # One refit adds at most this many errors, so that even a wide market's errors span years.
# A block's weight halves over this many blocks, or a quarter of a longer record, since an edge fades over time.
HALF_LIFE = 250
LEAST_BLOCKS = 10  # A record with fewer blocks says nothing about a share.
PRIOR_VARIANCE = 0.06  # of a share around its prior value
MOST_SHARE = 1.2
UNKNOWN = 1e12  # the variance of a share that has no record

PARTS = ("to the close", "the first bar from the next open", "the rest of the horizon")
SIDES = ("the members' mean", "one symbol against that")
MARKET_SIDE, SYMBOL_SIDE = range(len(SIDES))
# These index the four values whose products a `TrackRecord` sums. The first two also index the models.
PRETRAINED, LOCAL, OUTCOME, ONE = range(4)
# These are the prior shares of the pretrained networks, by part and side. The local model's prior shares are 0, because
# it has not yet been right anywhere.
PRETRAINED_SHARES = np.array([(1.0, 1.0), (0.5, 1.0), (0.0, 1.0)])
CARRYING_OVER = 0.6  # the chance, before there is a record, that those shares hold in a new market
# This is the weight of each part's evidence. The first two parts cover largely the same bar, which must count once.
INDEPENDENCE = np.array([[0.5], [0.5], [1.0]])
# Timing the market is one bet with the whole account, so it must prove itself first: a local share that is less than
# sqrt(hurdle) standard errors above zero is taken for luck.
HURDLES = np.array([(0, 0), (3, 0), (3, 0)])
BLENDS = np.linspace(0, 1, 5)  # the mixes of the two models' log-scales that are tried
BLEND_PRIOR = 5.0  # the log-likelihood that the local model's scale must gain to replace the pretrained one


class Calibration(NamedTuple):
    """How the models' raw predictions are turned into a forecast, from one refit until the next."""

    shares: Matrix  # model × part × side: how much of each raw prediction is kept
    blend: float  # from 0 for the pretrained log-scale to 1 for the local one
    error_quantiles: Matrix  # at LEVELS, in units of the forecast scale


class TrackRecord:
    """Running sums of the products of predictions and outcomes, from which each model's shares are regressed.

    The sums are kept by block of time, because the errors within one block are correlated.
    """

    def __init__(self, blocks: int) -> None:
        """Start an empty record with room for this many blocks of time."""
        self._sums = np.zeros((blocks, len(PARTS), len(SIDES), 4, 4))
        self._blocks = 0  # how many blocks are in use

    def add(self, predictions: Floats, outcomes: Matrix, block: Indexes) -> None:
        """Add forecasts whose outcomes are now known to the sums.

        `predictions` is `entry × model × part × side`, `outcomes` is `entry × part`, and `block` is each entry's block
        of time.
        """
        _add_products(np.ascontiguousarray(predictions), np.ascontiguousarray(outcomes), block, self._sums)
        self._blocks = max(self._blocks, block.max() + 1)

    def shares(self, pretrained: bool) -> Matrix:
        """Return how much of each raw prediction to keep, as `model × part × side`. Recent blocks count most.

        The local model is credited only with what the pretrained networks left unexplained. If `pretrained` is False,
        the pretrained networks get no share.
        """
        ages = np.arange(self._blocks)[::-1]
        sums = np.moveaxis(self._sums[: self._blocks], 0, -1)  # part × side × value × value × block
        mean_outcome = sums[:, :, OUTCOME, ONE].sum(axis=-1) / np.maximum(sums[:, :, ONE, ONE].sum(axis=-1), 1)
        sums = sums * 0.5 ** (ages / max(HALF_LIFE, len(ages) / 4))
        products = sums[:, :, :2, OUTCOME] - mean_outcome[:, :, None, None] * sums[:, :, :2, ONE]

        slope, variance = _regress(products[:, :, PRETRAINED], sums[:, :, PRETRAINED, PRETRAINED])
        trust = _chance_of_carrying_over(slope, variance) if pretrained else 0.0
        pretrained_shares = trust * _shrink(slope, variance, PRETRAINED_SHARES)
        unexplained = products[:, :, LOCAL] - pretrained_shares[:, :, None] * sums[:, :, PRETRAINED, LOCAL]
        slope, variance = _regress(unexplained, sums[:, :, LOCAL, LOCAL])
        luck = HURDLES * variance / np.where(slope > 0, slope, np.inf)
        return np.stack([pretrained_shares, _shrink(slope - luck, variance, 0.0)])


class RecentErrors:
    """The errors of recent forecasts, from which the width and shape of the forecast range are calibrated."""

    def __init__(self) -> None:
        self._recent = np.empty((0, 4))
        self._new: list[Matrix] = []

    def add(self, errors: Matrix) -> None:
        """Queue new errors for the next `calibrate`, as `entry × 4`.

        The columns are the error in units of volatility, the error in units of the forecast scale, and the log-scales
        that the pretrained and the local model predicted.
        """
        self._new.append(errors)

    def calibrate(self, closes: int) -> tuple[float, Matrix]:
        """Take in the queued errors, and return the best blend of the two log-scales and the error's quantiles.

        `closes` is how many bars ahead the forecasts look.
        """
        new = np.concatenate([self._recent[:0], *self._new])
        self._new = []
        self._recent = np.concatenate([self._recent, new[:: 1 + len(new) // MOST_NEW_ROWS]])[-RECENT_ROWS:]
        return _best_blend(self._recent[:, 0], self._recent[:, 2:]), _error_quantiles(self._recent[:, 1], closes)


def _regress(products: Matrix, squares: Matrix) -> tuple[Matrix, Matrix]:
    """Return the least-squares slope of outcomes on predictions, and the variance of that estimate.

    The last axis holds each block's sum of prediction × outcome in `products`, and of prediction² in `squares`. With
    too few blocks the slope is 0 and the variance is UNKNOWN.
    """
    enough = np.count_nonzero(squares, axis=-1) >= LEAST_BLOCKS
    total = np.where(enough, squares.sum(axis=-1), 1)
    slope = np.where(enough, products.sum(axis=-1) / total, 0)
    variance = np.sum((products - slope[..., None] * squares) ** 2, axis=-1) / total**2
    return slope, np.where(enough, np.maximum(variance, 1 / UNKNOWN), UNKNOWN)


def _shrink(slope: Matrix, variance: Matrix, prior: Matrix | float) -> Matrix:
    """Return each estimated share shrunk toward `prior`, the further the noisier it is, within 0 and MOST_SHARE."""
    return np.asarray(np.clip(prior + (slope - prior) / (1 + variance / PRIOR_VARIANCE), 0.0, MOST_SHARE))


def _chance_of_carrying_over(slope: Matrix, variance: Matrix) -> float:
    """Return the posterior probability that the pretrained networks' skill holds in the user's market.

    The evidence is the measured `slope` of outcomes on their predictions, and its `variance`. One hypothesis is that
    the true slopes are near PRETRAINED_SHARES, and the other is that they are zero.
    """
    total_variance = variance + PRIOR_VARIANCE
    evidence = (
        slope**2 / variance - (slope - PRETRAINED_SHARES) ** 2 / total_variance - np.log(total_variance / variance)
    ) / 2
    log_odds = np.log(CARRYING_OVER / (1 - CARRYING_OVER)) + np.sum(evidence * INDEPENDENCE)
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _best_blend(misses: Matrix, log_scales: Matrix) -> float:
    """Return the mix of two models' log-scales, from 0 (pretrained) to 1 (local), that best fits past errors.

    `misses` holds the errors in units of volatility, and `log_scales` is `entry × model`.
    """
    pretrained, local = log_scales.T

    def negative_log_likelihood(blend: float) -> float:
        """Return how badly this blend fits the errors under Student's t, plus a penalty on the local model."""
        log_scale = pretrained + blend * (local - pretrained)
        return float(np.sum(log_scale + 3 * np.log1p((misses * np.exp(-log_scale)) ** 2 / 5))) + BLEND_PRIOR * blend

    return float(min(BLENDS, key=negative_log_likelihood))


def _error_quantiles(errors: Matrix, closes: int) -> Matrix:
    """Return the quantiles at LEVELS of past forecast errors, shrunk toward Student's t while there are few.

    The errors are in units of the forecast scale. Errors over several `closes` overlap, and so count for less.
    """
    if not len(errors):
        return STUDENT_QUANTILES
    weight = len(errors) / (len(errors) + PRIOR_ROWS * closes)
    return np.asarray(weight * np.quantile(errors, LEVELS) + (1 - weight) * STUDENT_QUANTILES)


@compiled(nogil=True, allocates=False)
def _add_products(predictions: Floats, outcomes: Matrix, block: Indexes, sums: Matrix) -> None:
    """Add the products of each entry's predictions and outcome to the sums of its block, for `TrackRecord`.

    `sums` is `block × part × side × 4 × 4`, with the last two axes indexed by PRETRAINED, LOCAL, OUTCOME and ONE. Only
    the cells that `TrackRecord.shares` reads are filled in.
    """
    for i in range(len(block)):
        for part in range(len(PARTS)):
            for side in range(len(SIDES)):
                total = sums[block[i], part, side]
                outcome = outcomes[i, part]
                for model in range(2):
                    prediction = np.float64(predictions[i, model, part, side])
                    total[model, LOCAL] += prediction * predictions[i, LOCAL, part, side]
                    total[model, OUTCOME] += prediction * outcome
                    total[model, ONE] += prediction
                total[PRETRAINED, PRETRAINED] += predictions[i, PRETRAINED, part, side] ** 2
                total[OUTCOME, ONE] += outcome
                total[ONE, ONE] += 1

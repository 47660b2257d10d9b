"""Calibration sizes the network's predictions and its range, from how its earlier forecasts on these bars turned out."""

from typing import NamedTuple

import numpy as np

from data.bars import Matrix

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)  # the probabilities at which quantiles are forecast
# These are the quantiles at LEVELS of Student's t with 5 degrees of freedom, which the range's loss assumes.
STUDENT_QUANTILES = np.array([-2.015, -0.727, 0.0, 0.727, 2.015])
PRIOR_ERRORS = 100  # STUDENT_QUANTILES count for as much as this many observed errors.
PRETRAINED_SHARE = 0.6  # the share of its predictions that a pretrained network is given before it has a record
PRIOR_SQUARES = 20.0  # A prior share counts for as much as a record whose squared predictions add up to this.
LEAST_SHARE = 0.05  # This is too little to trade on, but leaves the symbols in an order that can still be scored.
MOST_SHARE = 1.2


class Calibration(NamedTuple):
    """How the network's raw predictions are turned into a forecast, from one refit until the next."""

    shares: Matrix  # how much is kept of the predicted return to the close, and of that from the next open
    error_quantiles: Matrix  # at LEVELS, in units of the forecast scale


def calibrate(predictions: Matrix, outcomes: Matrix, errors: Matrix, spans: tuple[int, int], prior: float) -> Calibration:
    """Return the calibration that past out-of-sample forecasts support.

    `predictions` and `outcomes` are `entry × 2`, and `spans` has the number of bars that each column covers. A share is
    the slope of outcomes on predictions, shrunk toward `prior`. The quantiles are those of `errors`, shrunk toward
    Student's t. Returns over several bars overlap, and so count for less against the priors.
    """
    weight = PRIOR_SQUARES * np.array(spans)
    slopes = (np.sum(predictions * outcomes, axis=0) + weight * prior) / (np.sum(predictions**2, axis=0) + weight)
    quantiles = STUDENT_QUANTILES
    if count := len(errors):
        quantiles = quantiles + (np.quantile(errors, LEVELS) - quantiles) * count / (count + PRIOR_ERRORS * spans[0])
    return Calibration(np.clip(slopes, LEAST_SHARE, MOST_SHARE), quantiles)

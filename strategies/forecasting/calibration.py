"""Calibration sizes the predictions and the range, from how earlier forecasts on the same bars turned out."""

from typing import NamedTuple

import numpy as np

from data.bars import Matrix
from strategies.forecasting.inputs.batch import Floats

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)  # the probabilities at which quantiles are forecast
# These are the quantiles at LEVELS of Student's t with 5 degrees of freedom, which the range's loss assumes.
STUDENT_QUANTILES = np.array([-2.015, -0.727, 0.0, 0.727, 2.015])
PRIOR_ERRORS = 100  # STUDENT_QUANTILES count for as much as this many observed errors.
PRETRAINED_SHARE = 0.6  # the share of its predictions that a pretrained network is given before it has a record
# The prior share of each rank counts for as much as a record whose squared predictions add up to this.
PRIOR_SQUARES = 20.0
LEAST_SHARE = 0.05  # This is too little to trade on, but leaves the symbols in an order that can still be scored.
MOST_SHARE = 1.2


class Calibration(NamedTuple):
    """How the network's raw predictions are turned into a forecast, from one refit until the next."""

    shares: Matrix  # how much is kept of each predicted rank
    error_quantiles: Matrix  # at LEVELS, in units of the forecast scale


def calibrate(predicted: Floats, ranks: Floats, errors: Matrix, closes: int, prior: float) -> Calibration:
    """Return the calibration that past out-of-sample forecasts support.

    A share is the slope of a column of `ranks` on that of `predicted`, shrunk toward `prior`. The quantiles are those
    of `errors`, shrunk toward Student's t. Errors over several `closes` overlap, and so count for less.
    """
    products, squares = (np.sum(predicted * each, axis=0, dtype=float) for each in (ranks, predicted))
    slopes = (products + PRIOR_SQUARES * prior) / (squares + PRIOR_SQUARES)
    quantiles = STUDENT_QUANTILES
    if count := len(errors):
        quantiles = quantiles + (np.quantile(errors, LEVELS) - quantiles) * count / (count + PRIOR_ERRORS * closes)
    return Calibration(np.clip(slopes, LEAST_SHARE, MOST_SHARE), quantiles)

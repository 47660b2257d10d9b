"""Newey and West's standard errors allow for observations that are correlated with their neighbours in time."""

import numpy as np

from bot.engine.statistics.summary import Floats


def usual_window(count: int) -> int:
    """Return how many neighbours are taken to be correlated among `count` observations, by the authors' rule."""
    return int(4 * (count / 100) ** (2 / 9)) + 1


def variance_of_sum(errors: Floats, window: int) -> float:
    """Estimate the variance of the sum of some errors, each of which may be correlated with those within `window`."""
    # The squares of moving sums over the window add up to the autocovariances, with Bartlett's weights.
    return float(np.sum(np.convolve(errors, np.ones(window)) ** 2) / window)

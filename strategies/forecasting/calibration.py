"""How far to believe the network, judged by how its earlier out-of-sample forecasts turned out."""

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
STUDENT_QUANTILES = np.array([-2.015, -0.727, 0.0, 0.727, 2.015])  # the shape that the loss assumes
PRIOR_ROWS = 100  # what that shape counts for, against the record
RECENT_ROWS = 200_000
HALF_LIFE = 250  # blocks, or a quarter of a longer record: an edge fades as others find it
PRIOR_VARIANCE = 0.06  # of the share of a prediction that comes true, around none of it


def shrinkage(prediction: Matrix, outcome: Matrix, block: NDArray[np.intp], hurdle: float) -> float:
    """The factor for a raw prediction: the share of it that came true, cut back by its own standard error.

    Errors within a `block` of time go together, so each block counts as one observation. A share under
    the root of `hurdle` standard errors is taken for luck altogether.
    """
    ages = np.arange(block.max(), -1, -1)
    weights = 0.5 ** (ages / max(HALF_LIFE, len(ages) / 4))
    products, squares = (np.bincount(block, prediction * other) * weights for other in (outcome, prediction))
    if np.count_nonzero(squares) < 10 or products.sum() <= 0:
        return 0.0
    slope = products.sum() / squares.sum()
    noise = np.sum((products - slope * squares) ** 2) / squares.sum() ** 2
    return float(np.clip((slope - hurdle * noise / slope) / (1 + noise / PRIOR_VARIANCE), 0.0, 1.2))


def error_quantiles(errors: Matrix) -> Matrix:
    """At LEVELS, of forecast errors in units of the forecast scale."""
    if not len(errors):
        return STUDENT_QUANTILES
    weight = len(errors) / (len(errors) + PRIOR_ROWS)
    return np.asarray(weight * np.quantile(errors[-RECENT_ROWS:], LEVELS) + (1 - weight) * STUDENT_QUANTILES)

"""Measures what choosing a sweep's best candidate is worth.

History is cut into blocks. A candidate's "moments" are the count, the sum and the sum of squares of its returns in each
block, from which its Sharpe ratio over any set of blocks follows.
"""

import itertools
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.statistics.summary import Floats, sharpe_ratio

LEAST_BLOCKS = 4
OVERFITTED = 0.5  # the probability of overfitting at which picking the best is no better than a coin
LEAST_TO_HAVE_EDGES = 3  # with fewer values of a setting, every value is on an edge


def walk_forward_picks(moments: Floats, periods: float) -> dict[int, int]:
    """Return, for each block of history, the candidate with the best Sharpe ratio on the blocks before it.

    `moments` is `3 × candidate × block`. The first quarter of the blocks serves only for choosing.
    """
    blocks = range(moments.shape[2] // 4, moments.shape[2])
    return {block: int(_sharpes_for_ranking(moments[:, :, :block].sum(axis=2), periods).argmax()) for block in blocks}


def probability_of_overfitting(moments: Floats, periods: float) -> float:
    """Return how often the best candidate on half of the blocks of history is in the worse half on the others.

    This is Bailey, Borwein, López de Prado and Zhu's combinatorially symmetric cross-validation, on a sample of the
    splits. `moments` is `3 × candidate × block`.
    """
    _, candidates, blocks = moments.shape
    halves = list(itertools.combinations(range(blocks), blocks // 2))
    splits = np.random.default_rng(0).permutation(halves)[: max(50, min(1000, 5_000_000 // candidates))]
    whole = moments.sum(axis=2)
    worse = 0.0
    for half in splits:
        inside = moments @ np.isin(range(blocks), half).astype(float)
        outside = _sharpes_for_ranking(whole - inside, periods)
        chosen = outside[_sharpes_for_ranking(inside, periods).argmax()]
        lead = np.sum(outside < chosen) - np.sum(outside > chosen)
        worse += (1 - np.sign(lead)) / 2
    return float(worse / len(splits))


def _sharpes_for_ranking(moments: Floats, periods: float) -> Floats:
    """Return each candidate's Sharpe ratio. A candidate that did not trade has none, and ranks as 0."""
    return np.asarray(np.nan_to_num(sharpe_ratio(moments, periods)))


def grid_edges(axes: Mapping[str, list[Any]], choices: NDArray[np.int64], sharpes: Floats) -> dict[str, str]:
    """Return the numeric settings whose best value is the "lowest" or "highest" tried. A better one may lie beyond."""
    if np.isnan(sharpes).all():
        return {}
    best = choices[sharpes == np.nanmax(sharpes)]  # several, if a setting makes no difference
    edges = {}
    for axis, (name, values) in enumerate(axes.items()):
        tried = {values[i] for i in np.unique(choices[:, axis]) if isinstance(values[i], Real)}
        if len(tried) < LEAST_TO_HAVE_EDGES:
            continue
        winners = [values[i] for i in np.unique(best[:, axis])]
        if winners == [min(tried)]:
            edges[name] = "lowest"
        elif winners == [max(tried)]:
            edges[name] = "highest"
    return edges

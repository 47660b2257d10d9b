"""What choosing the best candidate is worth, from each one's `3 × block` moments of returns."""

import itertools
from typing import NamedTuple

import numpy as np

from bot.engine.statistics.summary import Floats, defined, sharpe_ratio

LEAST_BLOCKS = 4


class WalkForward(NamedTuple):
    sharpe: float | None  # of holding, in each block, the candidate that was best on the blocks before it
    hindsight: float | None  # of the overall best candidate, on the same blocks
    first_block: int
    picks: list[int]


def walk_forward(moments: Floats, best: int, periods: float, risk_free: float) -> WalkForward:
    """`moments` is `3 × candidate × block`. The first quarter of the blocks serves only for choosing."""
    blocks = range(moments.shape[2] // 4, moments.shape[2])
    picks = [int(_ranked(moments[:, :, :block].sum(axis=2), periods, risk_free).argmax()) for block in blocks]
    chosen, hindsight = moments[:, picks, blocks].sum(axis=1), moments[:, best, blocks].sum(axis=1)
    ratios = (defined(sharpe_ratio(each, periods, risk_free)) for each in (chosen, hindsight))
    return WalkForward(next(ratios), next(ratios), blocks[0], picks)


def probability_of_overfitting(moments: Floats, periods: float, risk_free: float) -> float:
    """How often the best candidate on half of the blocks is in the worse half on the others.

    Bailey, Borwein, López de Prado and Zhu's combinatorially symmetric cross-validation, on a sample of the splits.
    """
    _, candidates, blocks = moments.shape
    halves = list(itertools.combinations(range(blocks), blocks // 2))
    splits = np.random.default_rng(0).permutation(halves)[: max(50, min(1000, 5_000_000 // candidates))]
    whole, worse = moments.sum(axis=2), 0.0
    for half in splits:
        inside = moments @ np.isin(range(blocks), half).astype(float)
        outside = _ranked(whole - inside, periods, risk_free)
        chosen = outside[_ranked(inside, periods, risk_free).argmax()]
        lead = np.sum(outside < chosen) - np.sum(outside > chosen)
        worse += (1 - np.sign(lead)) / 2
    return float(worse / len(splits))


def _ranked(moments: Floats, periods: float, risk_free: float) -> Floats:
    """A candidate that did not trade stands at 0."""
    return np.asarray(np.nan_to_num(sharpe_ratio(moments, periods, risk_free)))

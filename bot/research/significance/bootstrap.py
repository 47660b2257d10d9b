"""A studentised block bootstrap of differences between Sharpe ratios, after Ledoit and Wolf.

Each resampled difference is measured in its own standard error. Plain percentiles of the differences come out too
narrow on fat-tailed returns, and find winners that are not there.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.engine.statistics.summary import Floats

DRAWS = 2000
MOST_CELLS = 1000  # longer series are summed into this many cells, which loses nothing that a Sharpe ratio needs
BLOCKS = (10, 100)  # the fewest and the most in a draw


class Resampled(NamedTuple):
    errors: Floats  # the standard error of each pair's difference, per bar
    t_statistics: (
        Floats  # `draw × pair`: how far the draw's difference is from the observed one, in its standard errors
    )


def resample(excess: Floats, pairs: Sequence[tuple[int, int]], seed: int) -> Resampled:
    """`excess` is `series × bar`, above the risk-free rate. Every series is drawn on the same dates."""
    a, b = np.array(pairs).T
    cells = _cells(excess)
    with np.errstate(all="ignore"):
        observed, influence = _sharpe(cells)
        length = _block_length(influence[a] - influence[b])
        blocks = sum(np.roll(cells, -shift, axis=-1) for shift in range(length))  # one starting at every cell
        errors = _errors(_sharpe(blocks)[1], a, b) * math.sqrt(length)

        ratios, influence = _sharpe(np.take(blocks, _starts(cells.shape[-1], length, seed), axis=-1))
        t_statistics = np.abs((ratios[a] - ratios[b]).T - (observed[a] - observed[b])) / _errors(influence, a, b)
    # A draw in which a series never moves says nothing, and must not count as agreement.
    return Resampled(errors, np.where(np.isnan(t_statistics), np.inf, t_statistics))


@functools.lru_cache(maxsize=8)
def _starts(cells: int, length: int, seed: int) -> NDArray[np.intp]:
    """`draw × block`: the cell on which each block begins."""
    from arch.bootstrap import CircularBlockBootstrap

    bootstrap = CircularBlockBootstrap(length, np.arange(cells), seed=seed)
    return np.array([drawn[::length] for (drawn,), _ in bootstrap.bootstrap(DRAWS)])


def _cells(excess: Floats) -> Floats:
    """`3 × series × cell`: the count, sum and sum of squares of the returns in each."""
    count = min(excess.shape[1], MOST_CELLS)
    edges = np.arange(count + 1) * excess.shape[1] // count
    sums, squares = (np.add.reduceat(values, edges[:-1], axis=1) for values in (excess, excess * excess))
    return np.array([np.broadcast_to(np.diff(edges), sums.shape), sums, squares], np.float64)


def _sharpe(parts: Any) -> tuple[Floats, Floats]:
    """The Sharpe ratio per bar over the last axis, and each part's first-order effect on it."""
    counts, sums, squares = parts
    count = counts.sum(axis=-1, keepdims=True)
    mean, square = sums.sum(axis=-1, keepdims=True) / count, squares.sum(axis=-1, keepdims=True) / count
    deviation = np.sqrt(square - mean * mean)
    influence = square * (sums - counts * mean) - mean / 2 * (squares - counts * square)
    return (mean / deviation)[..., 0], influence / (count * deviation**3)


def _errors(influence: Floats, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
    """Of each pair's difference, from the influence of independent parts. Pairs come last."""
    by_series = np.moveaxis(influence, 0, -2)
    covariance = by_series @ by_series.swapaxes(-1, -2)
    return np.sqrt(covariance[..., a, a] + covariance[..., b, b] - 2 * covariance[..., a, b])


def _block_length(differences: Floats) -> int:
    """In cells: the longest that Politis and White's rule asks for, since all pairs share the draws."""
    from arch.bootstrap import optimal_block_length

    count, varying = differences.shape[1], differences[differences.std(axis=1) > 0]
    wanted = optimal_block_length(varying.T)["circular"].fillna(1).max() if len(varying) else 1
    return math.ceil(min(max(wanted, count / BLOCKS[1], count ** (1 / 3)), count / BLOCKS[0]))

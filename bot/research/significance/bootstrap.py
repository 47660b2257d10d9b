"""A studentised block bootstrap of differences between Sharpe ratios, after Ledoit and Wolf.

Each resampled difference is measured in its own standard error. Plain percentiles of the differences come out too
narrow on fat-tailed returns, and find winners that are not there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bot.engine.statistics.summary import Floats

DRAWS = 2000
MOST_CELLS = 1000  # longer series are summed into this many cells, which loses nothing that a Sharpe ratio needs
FEWEST_BLOCKS = 10  # in one draw
MOST_BLOCKS = 100


class Resampled(NamedTuple):
    """What a bootstrap found about the difference between the Sharpe ratios of each pair of series."""

    errors: Floats  # the standard error of each pair's difference, per bar
    t_statistics: Floats  # `draw × pair`: its distance from the observed difference, in its own standard errors


def resample(excess: Floats, pairs: Sequence[tuple[int, int]], seed: int) -> Resampled:
    """Bootstrap the difference in Sharpe ratio of each pair, for a confidence interval.

    `excess` holds `series × bar` returns above the risk-free rate, and `pairs` are indexes of series. Every series is
    drawn on the same dates.
    """
    a, b = np.array(pairs).T
    cells = _cells(excess)
    with np.errstate(all="ignore"):
        observed, influence = _sharpe_and_influence(cells)
        length = block_length(influence[a] - influence[b])
        blocks = sum(np.roll(cells, -shift, axis=-1) for shift in range(length))  # a block starts at every cell
        _, influence = _sharpe_and_influence(blocks)
        errors = _standard_errors(influence, a, b) * math.sqrt(length)

        count = cells.shape[-1]
        starts = np.random.default_rng(seed).integers(count, size=(DRAWS, math.ceil(count / length)))
        ratios, influence = _sharpe_and_influence(np.take(blocks, starts, axis=-1))
        distances = np.abs((ratios[a] - ratios[b]).T - (observed[a] - observed[b]))
        t_statistics = distances / _standard_errors(influence, a, b)
    # A draw in which a series never moves says nothing, and must not count as agreement.
    return Resampled(errors, np.where(np.isnan(t_statistics), np.inf, t_statistics))


def _cells(excess: Floats) -> Floats:
    """Sum the returns into at most `MOST_CELLS` stretches of time, so that a long history resamples quickly.

    The result is `3 × series × cell`: the count, the sum and the sum of squares of the returns in each cell.
    """
    count = min(excess.shape[1], MOST_CELLS)
    edges = np.arange(count + 1) * excess.shape[1] // count
    sums, squares = (np.add.reduceat(values, edges[:-1], axis=1) for values in (excess, excess * excess))
    return np.array([np.broadcast_to(np.diff(edges), sums.shape), sums, squares], np.float64)


def _sharpe_and_influence(parts: Any) -> tuple[Floats, Floats]:
    """Return the Sharpe ratio per bar of some stretches of returns, and each stretch's first-order effect on it.

    `parts` holds counts, sums and sums of squares along its first axis, and the stretches along its last.
    """
    counts, sums, squares = parts
    count = counts.sum(axis=-1, keepdims=True)
    mean = sums.sum(axis=-1, keepdims=True) / count
    square = squares.sum(axis=-1, keepdims=True) / count
    deviation = np.sqrt(square - mean * mean)
    influence = square * (sums - counts * mean) - mean / 2 * (squares - counts * square)
    return (mean / deviation)[..., 0], influence / (count * deviation**3)


def _standard_errors(influence: Floats, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
    """Return the standard error of the difference in Sharpe ratio between series `a` and `b`, for each pair.

    `influence` is the effect of each independent block on each series' ratio. The pairs are the result's last axis.
    """
    by_series = np.moveaxis(influence, 0, -2)
    covariance = by_series @ by_series.swapaxes(-1, -2)
    return np.sqrt(covariance[..., a, a] + covariance[..., b, b] - 2 * covariance[..., a, b])


def block_length(series: Floats) -> int:
    """Return the bootstrap's block length, given a series in each row.

    All the series share the draws, so it is the longest that any of them needs.
    """
    count = series.shape[1]
    wanted = max((optimal_block_length(each) for each in series if each.std() > 0), default=1.0)
    return math.ceil(min(max(wanted, count / MOST_BLOCKS, count ** (1 / 3)), count / FEWEST_BLOCKS))


def optimal_block_length(series: Floats) -> float:
    """Return the block length for a circular bootstrap of this series, by Politis and White's rule.

    The `arch` package has this rule too, but takes half a second to import.
    """
    count = len(series)
    centred = series - series.mean()
    run = max(5, int(math.log10(count)))
    lags = np.arange(math.ceil(math.sqrt(count)) + run + 1)
    covariances = np.correlate(centred, centred, "full")[count - 1 + lags]
    # Memory ends where a run of autocorrelations begins that are all too small to tell from 0.
    squares = np.cumsum(centred * centred)
    scales = np.sqrt((squares[-1] - squares[lags]) * squares[count - 2 - lags])
    small = np.abs(covariances) < scales * 2 * math.sqrt(math.log10(count) / count)
    ends = np.flatnonzero(sliding_window_view(small[:-1], run).all(axis=1))
    reach = min(2 * max(ends[0], 1), lags[-1]) if len(ends) else lags[-1]
    weighted = np.clip(2 - 2 * lags / reach, 0, 1) * covariances
    variance = 2 * weighted.sum() - covariances[0]
    bias = 2 * (lags @ weighted)
    length = (1.5 * count * (bias / variance) ** 2) ** (1 / 3)
    return float(min(np.nan_to_num(length, nan=1), math.ceil(min(3 * math.sqrt(count), count / 3))))

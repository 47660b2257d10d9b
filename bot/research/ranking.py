"""This module measures how well scores put the symbols in order, for the network's forecasts and a user's signal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.threads import run_all, thread_count
from strategies.eligibility import Mask
from strategies.indicators.technical import lag

LEAST_TO_RANK = 5  # A row needs this many symbols for a rank correlation.
RANKED_CELLS = 2**17  # how many cells are ranked at a time, to bound memory


def returns_from_next_open(bars: Bars, held: int, scored: Mask, delay: int = 0) -> Matrix:
    """Return what buying at the next open and selling `held` bars later would earn, as `time × symbol`.

    With a `delay`, the purchase comes that many bars later. Bars are counted in each symbol's own history. A cell is
    NaN if it is not `scored`, or if the history ends before the sale.
    """
    returns = np.full(scored.shape, np.nan, order="F")
    for columns, group in bars.in_groups():
        backward = group.open[::-1]
        changes = (lag(backward, 1 + delay + held) / lag(backward, 1 + delay))[::-1] - 1
        np.copyto(returns[:, columns], changes, where=scored[:, columns])
    return returns


def rank_correlations(signal: Matrix, outcome: Matrix, scored: Mask) -> Matrix:
    """Return Spearman's correlation of a signal and its outcomes across the `scored` symbols, for each row.

    A row with fewer than LEAST_TO_RANK such symbols gets NaN. A row whose signals or outcomes are all equal gets 0.
    """
    correlations = np.full(len(scored), np.nan)

    def correlate(rows: Any, columns: Any) -> None:
        """Fill in the correlations of one chunk of rows."""
        a, b = (_centred_ranks(values[rows, columns], scored[rows, columns]) for values in (signal, outcome))
        spread = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
        correlations[rows.ravel()] = np.vecdot(a, b) / np.maximum(spread, 1e-9)

    _in_chunks(scored, correlate)
    return correlations


def quantile_groups(signal: Matrix, scored: Mask, count: int) -> NDArray[np.int8]:
    """Deal each row's `scored` symbols into `count` groups of equal size, from 1 for the lowest signals upwards.

    Symbols with equal signals share a group, so a group may be empty. A cell that is not scored gets 0.
    """
    groups = np.zeros(scored.shape, np.int8)

    def deal(rows: Any, columns: Any) -> None:
        """Fill in the groups of one chunk of rows."""
        counted = scored[rows, columns]
        highest = counted.sum(axis=1, keepdims=True) - 1
        places = _centred_ranks(signal[rows, columns], counted) + highest / 2
        groups[rows, columns] = np.maximum(np.ceil(places * count / highest), 1) * counted

    _in_chunks(scored, deal)
    return groups


def _in_chunks(scored: Mask, work: Callable[[Any, Any], None]) -> None:
    """Call `work(rows, columns)` on several threads, for a few rows at a time, so that ranking takes little memory.

    The two arguments index a block of cells. Rows with too few `scored` symbols to rank are left out, and so are the
    symbols that have no score in the chunk.
    """
    wide = np.flatnonzero(scored.sum(axis=1) >= LEAST_TO_RANK)
    step = max(1, RANKED_CELLS // scored.shape[1])

    def work_on(chunk: int, _: object) -> None:
        rows = wide[chunk * step : (chunk + 1) * step]
        work(*np.ix_(rows, np.flatnonzero(scored[rows].any(axis=0))))

    run_all(work_on, math.ceil(len(wide) / step), thread_count(None))


def mean_correlation(correlations: Matrix) -> float | None:
    """Return the mean of the rows' `rank_correlations`, or None if the signal never put any symbols in order."""
    return float(np.nanmean(correlations)) if np.nan_to_num(correlations).any() else None


def _centred_ranks(values: Matrix, scored: Mask) -> Matrix:
    """Return the rank of each `scored` cell within its row, less the row's mean rank. Other cells are 0.

    Tied values share their mean rank. pandas can do the same, but takes several times as long.
    """
    values = np.where(scored, values, np.inf)
    starts = np.arange(0, values.size, values.shape[1])[:, None]
    order = (values.argsort(axis=1) + starts).ravel()
    rising = values.take(order)
    is_new = np.append(True, rising[1:] != rising[:-1])
    is_new[starts] = True
    firsts = np.flatnonzero(is_new)
    tied = np.diff(firsts, append=values.size)
    places = np.empty(values.shape)
    places.ravel()[order] = np.repeat(firsts + (tied - 1) / 2, tied)
    return np.where(scored, places - (starts + (scored.sum(axis=1, keepdims=True) - 1) / 2), 0)

"""This module divides an account among some symbols on one date, given the covariance of their returns.

Each allocator takes the `time × symbol` returns, their covariance and a `cap` on any one weight, which is at least 1/N.
It returns weights that are not negative and add up to 1.
"""

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled

PRECISION = 1e-10  # an iteration stops once its relative error is this small
MAX_SWEEPS = 2000  # an iteration stops after this many steps per symbol, which only a singular covariance needs


def shrunk_covariance(returns: Matrix, shrink: float | None) -> Matrix:
    """Return the covariance of `time × symbol` returns, moved by the share `shrink` towards equal, unrelated risks.

    If `shrink` is None, the share is the one that Ledoit and Wolf (2004) estimate to give the least squared error.
    """
    count, symbols = returns.shape
    centred = returns - returns.mean(axis=0)
    covariance: Matrix = centred.T @ centred / count
    mean_variance = covariance.trace() / symbols
    if shrink is None:
        squares = np.vdot(covariance, covariance)
        sampling_error = (np.mean(np.vecdot(centred, centred) ** 2) - squares) / count
        distance_to_target = squares - symbols * mean_variance**2
        shrink = sampling_error / distance_to_target if distance_to_target > max(sampling_error, 0) else 1
    covariance *= 1 - shrink
    # The tiny extra variance keeps a portfolio of duplicates or of perfect hedges from having no risk at all.
    np.fill_diagonal(covariance, (covariance.diagonal() + shrink * mean_variance) * (1 + PRECISION))
    return covariance


def by_inverse_volatility(returns: Matrix, covariance: Matrix, cap: float) -> Matrix:
    """Return weights in proportion to 1 / volatility."""
    return _capped_shares(covariance.diagonal() ** -0.5, cap)


def by_equal_risk(returns: Matrix, covariance: Matrix, cap: float) -> Matrix:
    """Return the weights at which each symbol contributes equally to the portfolio's variance, before the cap."""
    return _capped_shares(_equal_risk_sizes(covariance), cap)


def by_clusters(returns: Matrix, covariance: Matrix, cap: float) -> Matrix:
    """Return the weights of hierarchical risk parity (López de Prado, 2016), with Ward's clustering.

    The symbols are put in an order in which those with correlated returns are neighbours, and the weight is then split
    between the halves of that order, again and again.
    """
    from scipy.cluster.hierarchy import linkage  # imported here, because it would slow the start of every command
    from scipy.spatial.distance import squareform

    distance = np.sqrt((1 - np.corrcoef(returns.T)) / 2)
    merges = linkage(squareform(distance, checks=False), "ward")[:, :2].astype(np.int64)
    order = _leaf_order(merges, distance)
    return _bisected_weights(covariance[order].take(order, axis=1), cap)[np.argsort(order)]


@compiled(nogil=True)
def by_least_variance(returns: Matrix, covariance: Matrix, cap: float) -> Matrix:
    """Return the weights of the portfolio with the least variance, by sequential minimal optimisation.

    Each step moves weight from the held symbol that adds most to the variance, to the symbol under the cap for which
    that move lowers the variance most. The weights are optimal once no such move is left.
    """
    symbols = len(covariance)
    weights = np.full(symbols, 1 / symbols)
    marginal_risk = covariance.sum(axis=1) / symbols  # this is kept equal to `covariance @ weights`
    for _ in range(MAX_SWEEPS * symbols):
        seller = int(np.where(weights > 0, marginal_risk, -np.inf).argmax())
        buyer = seller
        best_gain = amount = 0.0
        for other in range(symbols):
            slope = marginal_risk[seller] - marginal_risk[other]
            if weights[other] < cap and slope > PRECISION * abs(marginal_risk[seller]):
                step = slope / (covariance[seller, seller] + covariance[other, other] - 2 * covariance[seller, other])
                if step * slope > best_gain:
                    best_gain = step * slope
                    buyer = other
                    amount = min(step, weights[seller], cap - weights[other])
        if buyer == seller:
            break
        weights[seller] -= amount
        weights[buyer] += amount
        marginal_risk += amount * (covariance[buyer] - covariance[seller])
    return weights


def _capped_shares(sizes: Matrix, cap: float) -> Matrix:
    """Scale positive `sizes` to add up to 1. What would exceed the `cap` goes to the others, in proportion."""
    # Entry k is the scale at which the total is 1 if the k largest are at the cap. The right scale is the largest.
    scales = (1 - cap * np.arange(len(sizes))) / np.sort(sizes).cumsum()[::-1]
    return np.asarray(np.minimum(sizes * scales.max(), cap))


@compiled(nogil=True)
def _equal_risk_sizes(covariance: Matrix) -> Matrix:
    """Return positive sizes at which each symbol's contribution to the variance, size × (covariance @ sizes), is 1.

    This is cyclical coordinate descent: each step solves that quadratic equation for one symbol, given the others.
    """
    sizes = np.diag(covariance) ** -0.5
    for _ in range(MAX_SWEEPS):
        before = sizes.copy()
        for symbol in range(len(sizes)):
            variance = covariance[symbol, symbol]
            from_others = covariance[symbol] @ sizes - variance * sizes[symbol]
            sizes[symbol] = (np.sqrt(from_others**2 + 4 * variance) - from_others) / (2 * variance)
        if np.abs(sizes / before - 1).max() < PRECISION:
            break
    return sizes


@compiled(nogil=True)
def _leaf_order(merges: NDArray[np.int64], distance: Matrix) -> NDArray[np.int64]:
    """Return the symbols in the order of a cluster tree's leaves, with each branch turned so that neighbours are close.

    `merges` holds the pairs of clusters that scipy's `linkage` joined. Each pair is turned to face as in the shortest
    path through both. That gives the order of scipy's `optimal_leaf_ordering`, which is too slow for 500 symbols.
    """
    orders = [np.full(1, symbol) for symbol in range(len(distance))]
    left_sizes = [1] * len(distance)  # for each cluster, how many of its symbols are in its left branch
    paths = [np.zeros((1, 1))] * len(distance)  # for each cluster, its shortest path from each symbol to each other
    for left, right in merges:
        between = distance[orders[left]][:, orders[right]]
        across = _shortest_sums(_shortest_sums(paths[left], between), paths[right])
        first, last = divmod(across.argmin(), len(orders[right]))
        left_step = 1 if first < left_sizes[left] else -1
        right_step = -1 if last < left_sizes[right] else 1
        order = np.concatenate((orders[left][::left_step], orders[right][::right_step]))
        path = np.full((len(order), len(order)), np.inf)  # a path cannot start and end in the same branch
        for (start, end), length in np.ndenumerate(across[::left_step, ::right_step]):
            path[start, len(across) + end] = path[len(across) + end, start] = length
        orders.append(order)
        left_sizes.append(len(across))
        paths.append(path)
    return orders[-1]


@compiled(nogil=True)
def _shortest_sums(first: Matrix, second: Matrix) -> Matrix:
    """Return the min-plus product: for each start and end, the least `first[start, via] + second[via, end]`."""
    sums = np.full((len(first), second.shape[1]), np.inf)
    for (start, via), length in np.ndenumerate(first):
        if length < np.inf:
            for end in range(second.shape[1]):
                sums[start, end] = min(sums[start, end], length + second[via, end])
    return sums


@compiled(nogil=True)
def _bisected_weights(covariance: Matrix, cap: float) -> Matrix:
    """Split a weight of 1 between the two halves of the symbols in inverse proportion to their variances, and so on.

    Neither half gets more than its symbols can take under the `cap`.
    """
    weights = np.ones(len(covariance))
    groups = [(0, len(covariance))]
    while groups:
        start, end = groups.pop()
        middle = (start + end) // 2
        if middle > start:
            total = weights[start]
            left_variance = _group_variance(covariance[start:middle, start:middle])
            right_variance = _group_variance(covariance[middle:end, middle:end])
            left = total * right_variance / (left_variance + right_variance)
            left = min(max(left, total - cap * (end - middle)), cap * (middle - start))
            weights[start:middle] = left
            weights[middle:end] = total - left
            groups += [(start, middle), (middle, end)]
    return weights


@compiled(nogil=True)
def _group_variance(covariance: Matrix) -> float:
    """Return the variance of a portfolio that holds each of these symbols in proportion to 1 / its variance."""
    sizes = 1 / np.diag(covariance)
    return float(sizes @ covariance.copy() @ sizes / sizes.sum() ** 2)

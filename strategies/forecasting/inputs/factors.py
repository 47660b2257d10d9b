"""This module finds the factors that move many symbols together: the principal components of a year of moves.

A period is a row on which some member has a bar. Sums run in a fixed order and never through BLAS, whose last bits
depend on its threads.
"""

import itertools
from typing import NamedTuple

import numpy as np

from sinnbot_runtime.compiling import compiled, inlined
from strategies.eligibility import Mask
from strategies.forecasting.inputs.batch import Floats, Indexes, RowGroups

MOST_FACTORS = 15
MONTH = 21  # the periods between two fits of the factors
YEAR = 12 * MONTH  # the periods that a fit looks back over
ITERATIONS = 4  # of the power method, which finds the components
# The power method starts from these vectors. Any start will do, if it is always the same.
_START = np.sin(np.outer(np.arange(1, MOST_FACTORS + 1), np.arange(1, YEAR + 1) ** 2)).astype(np.float32)


class Exposures(NamedTuple):
    """The factor loadings of the symbol of each bar in a batch."""

    loadings: Floats  # bar × factor
    in_basis: Mask  # whether the symbol is a member, and was among those that the factors were fitted on

    def explained(self, moves: Floats, rows: RowGroups) -> Floats:
        """Return the part of each bar's move that the factors account for. The rest of the move is its residual."""
        factors = np.zeros((len(rows.counts), MOST_FACTORS), np.float32)
        result = np.empty_like(moves)
        _explain(moves, self.loadings, self.in_basis, rows.edges, factors, result)
        return result


class Factors:
    """Tracks the market's statistical factors, refitted each month on the members' moves over the past year.

    The loadings are orthonormal over those members. A non-member does not shape the factors, but gets loadings of its
    own, so that its inputs are ready when it joins.
    """

    def __init__(self, symbols: int) -> None:
        """Start with no moves and no factors, for a market with this many symbols."""
        self._moves = np.zeros((YEAR, symbols), np.float32)  # a ring buffer of the last year's periods
        self._members = np.zeros((YEAR, symbols), bool)
        self._loadings = np.zeros((symbols, MOST_FACTORS), np.float32)
        self._basis = np.zeros(symbols, bool)

    def advance(self, periods: range, period: Indexes, place: Indexes, move: Floats, member: Mask) -> Exposures:
        """Record the moves of the next `periods`, and return each bar's loadings.

        The arrays have one entry for each bar: its period, its symbol's index, its move, and whether the symbol is a
        member. Each month's loadings are fitted on the year before that month.
        """
        exposures = Exposures(np.empty((len(move), MOST_FACTORS), np.float32), np.empty(len(move), bool))
        edges = sorted({periods.start, *periods[-periods.start % MONTH :: MONTH], periods.stop})
        for begin, end in itertools.pairwise(edges):
            first, second, last = np.searchsorted(period, (begin, begin + 1, end))
            if begin % MONTH == 0:
                self._fit(np.arange(max(0, begin - YEAR), begin) % YEAR, place[first:second][member[first:second]])
            entries = slice(first, last)
            month = slice(begin % YEAR, (end - 1) % YEAR + 1)
            self._moves[month] = 0
            self._members[month] = False
            cells = period[entries] % YEAR, place[entries]
            self._moves[cells] = move[entries]
            self._members[cells] = member[entries]
            exposures.loadings[entries] = self._loadings.take(place[entries], axis=0)
            exposures.in_basis[entries] = member[entries] & self._basis[place[entries]]
        return exposures

    def _fit(self, year: Indexes, basis: Indexes) -> None:
        """Refit every symbol's loadings, by the power method on the moves of the members listed in `basis`.

        `year` lists the rows of the ring buffer to use. Fewer members, or a shorter history, get fewer factors.
        """
        self._loadings[:] = 0
        self._basis[:] = False
        self._basis[basis] = True
        if not (count := min(int(0.7 * np.sqrt(len(basis))), MOST_FACTORS, len(year) // 10)):
            return
        moves = self._moves[year]
        past = (moves * self._members[year]).take(basis, axis=1)
        by_symbol = past.T.copy()
        every_period = np.arange(len(year))
        factors = _START[:count, : len(year)].copy()
        for _ in range(ITERATIONS):
            factors = _product(_product(factors, past), by_symbol)
            _orthonormalise(factors, every_period)
        loadings = _product(factors, moves)
        _orthonormalise(loadings, basis)
        self._loadings[:, :count] = loadings.T


def _product(a: Floats, b: Floats) -> Floats:
    """Return the matrix product a @ b, summed in a fixed order. The last bits of numpy's depend on its threads."""
    result = np.zeros((len(a), b.shape[1]), np.float32)
    _add_product(result, a, b)
    return result


@compiled(nogil=True, allocates=False)
def _add_product(result: Floats, a: Floats, b: Floats) -> None:
    """Add the matrix product a @ b to `result`, summing in a fixed order so that the bits are reproducible."""
    for k in range(len(b)):
        for i in range(len(a)):
            _add_multiple(result[i], a[i, k], b[k])


@compiled(nogil=True, allocates=False)
def _explain(moves: Floats, loadings: Floats, in_basis: Mask, edges: Indexes, factors: Floats, result: Floats) -> None:
    """Write to `result` the part of each bar's move that the factors explain.

    The bars of row r are `edges[r]:edges[r + 1]`. The factors' moves on that row are summed into `factors[r]`, which
    must start at zero, from the bars that are `in_basis`. Each bar's loadings then project them back.
    """
    for row in range(len(factors)):
        for i in range(edges[row], edges[row + 1]):
            if in_basis[i]:
                for j in range(MOST_FACTORS):
                    factors[row, j] += loadings[i, j] * moves[i]
        for i in range(edges[row], edges[row + 1]):
            total = np.float32(0)
            for j in range(MOST_FACTORS):
                total += factors[row, j] * loadings[i, j]
            result[i] = total


@compiled(nogil=True, allocates=False)
def _orthonormalise(rows: Floats, columns: Indexes) -> None:
    """Make the rows orthonormal in place, by Gram-Schmidt, with lengths and angles measured on `columns` only.

    A row that is a combination of the rows before it becomes zero.
    """
    for i in range(len(rows)):
        before = _dot(rows[i], rows[i], columns)
        for j in range(i):
            _add_multiple(rows[i], np.float32(-_dot(rows[i], rows[j], columns)), rows[j])
        after = _dot(rows[i], rows[i], columns)
        scale = 1 / np.sqrt(after) if after > 1e-10 * before else 0.0
        for k in range(rows.shape[1]):
            rows[i, k] *= scale


@inlined
def _dot(a: Floats, b: Floats, columns: Indexes) -> float:
    """Return the dot product of two vectors over the given columns only, summed in float64."""
    total = 0.0
    for k in columns:
        total += np.float64(a[k]) * b[k]
    return total


@inlined
def _add_multiple(total: Floats, factor: np.float32, values: Floats) -> None:
    """Add `factor * values` to the vector `total`, in place and without allocating."""
    for k in range(len(total)):
        total[k] += factor * values[k]

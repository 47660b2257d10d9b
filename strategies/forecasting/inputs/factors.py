"""What moves many symbols together: the leading principal components of the members' past year of moves.

A period is a row on which some member has a bar. Sums run in a fixed order and never through BLAS, whose last bits
depend on its threads.
"""

import itertools
from typing import NamedTuple

import numpy as np

from sinnbot_runtime.compiling import compiled, inlined
from strategies.eligibility import Mask
from strategies.forecasting.inputs.batch import Floats, Indexes, Rows

MOST_FACTORS = 15
MONTH = 21  # periods that a fit serves
YEAR = 12 * MONTH  # periods that it looks back
ITERATIONS = 4
# Of the power method. Any start will do, if it is always the same.
_START = np.sin(np.outer(np.arange(1, MOST_FACTORS + 1), np.arange(1, YEAR + 1) ** 2)).astype(np.float32)


class Exposures(NamedTuple):
    """For each of some bars."""

    loadings: Floats  # bar × factor
    in_basis: Mask  # whether it is of a member that the factors were found in

    def explained(self, moves: Floats, rows: Rows) -> Floats:
        """The part of each move that the factors account for. The rest is its residual."""
        factors, result = np.zeros((len(rows.counts), MOST_FACTORS), np.float32), np.empty_like(moves)
        _explain(moves, self.loadings, self.in_basis, rows.edges, factors, result)
        return result


class Factors:
    """Found in the members' moves alone, with loadings that are orthonormal over those members.

    Any other symbol only gets loadings of its own, so that it is warmed up when it joins.
    """

    def __init__(self, symbols: int) -> None:
        self._moves = np.zeros((YEAR, symbols), np.float32)  # a ring of periods
        self._members = np.zeros((YEAR, symbols), bool)
        self._loadings, self._basis = np.zeros((symbols, MOST_FACTORS), np.float32), np.zeros(symbols, bool)

    def advance(self, periods: range, period: Indexes, place: Indexes, move: Floats, member: Mask) -> Exposures:
        """Take in the bars of the next periods. Each month's loadings come from the year before it."""
        found = Exposures(np.empty((len(move), MOST_FACTORS), np.float32), np.empty(len(move), bool))
        edges = sorted({periods.start, *periods[-periods.start % MONTH :: MONTH], periods.stop})
        for begin, end in itertools.pairwise(edges):
            first, second, last = np.searchsorted(period, (begin, begin + 1, end))
            if begin % MONTH == 0:
                self._fit(np.arange(max(0, begin - YEAR), begin) % YEAR, place[first:second][member[first:second]])
            own, month = slice(first, last), slice(begin % YEAR, (end - 1) % YEAR + 1)
            self._moves[month], self._members[month] = 0, False
            cells = period[own] % YEAR, place[own]
            self._moves[cells], self._members[cells] = move[own], member[own]
            found.loadings[own] = self._loadings.take(place[own], axis=0)
            found.in_basis[own] = member[own] & self._basis[place[own]]
        return found

    def _fit(self, year: Indexes, basis: Indexes) -> None:
        self._loadings[:], self._basis[:] = 0, False
        self._basis[basis] = True
        if not (count := min(int(0.7 * np.sqrt(len(basis))), MOST_FACTORS, len(year) // 10)):
            return
        moves = self._moves[year]
        past = (moves * self._members[year]).take(basis, axis=1)
        by_symbol, every_period, factors = past.T.copy(), np.arange(len(year)), _START[:count, : len(year)].copy()
        for _ in range(ITERATIONS):
            factors = _product(_product(factors, past), by_symbol)
            _orthonormalise(factors, every_period)
        loadings = _product(factors, moves)
        _orthonormalise(loadings, basis)
        self._loadings[:, :count] = loadings.T


def _product(a: Floats, b: Floats) -> Floats:
    result = np.zeros((len(a), b.shape[1]), np.float32)
    _add_product(result, a, b)
    return result


@compiled(nogil=True, allocates=False)
def _add_product(result: Floats, a: Floats, b: Floats) -> None:
    for k in range(len(b)):
        for i in range(len(a)):
            _add_multiple(result[i], a[i, k], b[k])


@compiled(nogil=True, allocates=False)
def _explain(moves: Floats, loadings: Floats, in_basis: Mask, edges: Indexes, factors: Floats, result: Floats) -> None:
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
    """Gram-Schmidt, with lengths and angles measured on these columns. A row that adds nothing new becomes zero."""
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
    total = 0.0
    for k in columns:
        total += np.float64(a[k]) * b[k]
    return total


@inlined
def _add_multiple(total: Floats, factor: np.float32, values: Floats) -> None:
    for k in range(len(total)):
        total[k] += factor * values[k]

"""What moves many symbols together: the leading principal components of the members' past year of returns.

Arrays here are `period × symbol`, row-major, where a period is a row on which some member has a bar. Sums run in a
fixed order and never through BLAS, whose last bits depend on its threads.
"""

import numpy as np
from numpy.typing import NDArray

from sinnbot_runtime.compiling import compiled, inlined
from strategies.eligibility import Mask

Floats = NDArray[np.float32]

MOST_FACTORS = 15
YEAR = 252  # periods that a fit looks back
MONTH = 21  # periods that it then serves
ITERATIONS = 4


@compiled(nogil=True)
def factor_loadings(moves: Floats, members: Mask, first: int) -> Floats:
    """`month × factor × symbol` from period `first` on, each month's from the year before it.

    The factors are found in the members' moves alone, and their loadings are orthonormal over the members. Any
    other symbol only gets loadings of its own, so that it is warmed up when it joins.
    """
    periods, symbols = moves.shape
    loadings = np.zeros(((periods + MONTH - 1) // MONTH, MOST_FACTORS, symbols), np.float32)
    for month in range(first // MONTH, len(loadings)):
        end = month * MONTH
        begin = max(0, end - YEAR)
        basis = np.flatnonzero(members[end])
        count = min(int(0.7 * np.sqrt(len(basis))), MOST_FACTORS, (end - begin) // 10)
        if not count:
            continue
        past, factors = np.empty((end - begin, len(basis)), np.float32), np.empty((count, end - begin), np.float32)
        for t in range(end - begin):
            for i, member in enumerate(basis):
                past[t, i] = moves[begin + t, member] if members[begin + t, member] else 0.0
            for j in range(count):
                factors[j, t] = np.sin((j + 1.0) * (t + 1) * (t + 1))  # any start will do, if it is always the same
        by_symbol, every_period = past.T.copy(), np.arange(end - begin)
        for _ in range(ITERATIONS):  # the power method
            factors = _product(_product(factors, past), by_symbol)
            _orthonormalise(factors, every_period)
        found = _product(factors, moves[begin:end])
        _orthonormalise(found, basis)
        for j in range(count):
            for symbol in range(symbols):
                loadings[month, j, symbol] = found[j, symbol]
    return loadings


@compiled(nogil=True)
def explained(moves: Floats, members: Mask, loadings: Floats) -> Floats:
    """The part of each move that the factors account for. The rest is its residual."""
    result = np.zeros(moves.shape, np.float32)
    factors = np.empty(MOST_FACTORS, np.float32)
    for period in range(len(moves)):
        month = period // MONTH
        factors[:] = 0
        for symbol in range(moves.shape[1]):
            if members[period, symbol] and members[month * MONTH, symbol]:
                for j in range(MOST_FACTORS):
                    factors[j] += loadings[month, j, symbol] * moves[period, symbol]
        for j in range(MOST_FACTORS):
            _add_multiple(result[period], factors[j], loadings[month, j])
    return result


@compiled(nogil=True)
def _product(a: Floats, b: Floats) -> Floats:
    result = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(len(b)):
        for i in range(len(a)):
            _add_multiple(result[i], a[i, k], b[k])
    return result


@compiled(nogil=True, allocates=False)
def _orthonormalise(rows: Floats, columns: NDArray[np.intp]) -> None:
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
def _dot(a: Floats, b: Floats, columns: NDArray[np.intp]) -> float:
    total = 0.0
    for k in columns:
        total += np.float64(a[k]) * b[k]
    return total


@inlined
def _add_multiple(total: Floats, factor: np.float32, values: Floats) -> None:
    for k in range(len(total)):
        total[k] += factor * values[k]

from typing import NamedTuple

import numba

import sinn.kernels.matrix  # noqa: F401 (it teaches numba the names below)


class Order(NamedTuple):
    size: float
    T: int
    column: int


def test_other_named_tuples_keep_their_own_fields():
    assert numba.njit(lambda order: (order.size, order.T, order.column))(Order(1.5, 2, 3)) == (1.5, 2, 3)

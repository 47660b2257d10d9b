"""An ensemble's mean. numpy sums in an order that depends on the number of rows, and so would its last bits."""

import numpy as np

from sinn.kernels.arrays import Array
from sinn.kernels.decorators import kernel
from sinnbot_runtime.pointers import at


def mean_of(members: Array) -> Array:
    """The mean over the first axis of a contiguous array."""
    if len(members) == 1:
        return np.asarray(members[0])
    mean = np.zeros(members.shape[1:], members.dtype)
    _average(members, mean)
    return mean


@kernel
def _average(members: Array, zeros: Array) -> None:
    total = at(zeros, 0)
    for member in range(len(members)):
        values = at(members, member * zeros.size)
        for i in range(zeros.size):
            total[i] += values[i]
    for i in range(zeros.size):
        total[i] /= len(members)

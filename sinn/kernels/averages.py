"""This module averages an ensemble's predictions in a fixed order.

numpy sums in an order that depends on the number of rows, and so the last bits of a prediction would too.
"""

import numpy as np

from sinn.kernels.arrays import Array
from sinn.kernels.decorators import kernel
from sinnbot_runtime.pointers import at


def mean_of(members: Array) -> Array:
    """Return the mean over the first axis of a contiguous array, which has one entry for each ensemble member.

    Unlike `np.mean`, this gives a row the same bits however many other rows there are.
    """
    if len(members) == 1:
        return np.asarray(members[0])
    mean = np.zeros(members.shape[1:], members.dtype)
    _average(members, mean)
    return mean


@kernel
def _average(members: Array, mean: Array) -> None:
    """Write the mean of an ensemble's outputs, over the first axis of `members`, into `mean`, which starts as zeros."""
    total = at(mean, 0)
    for member in range(len(members)):
        values = at(members, member * mean.size)
        for i in range(mean.size):
            total[i] += values[i]
    for i in range(mean.size):
        total[i] /= len(members)

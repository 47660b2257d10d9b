"""Arrays that suit vector instructions."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CACHE_LINE = 64  # bytes


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + CACHE_LINE, dtype)
    start = -raw.ctypes.data % CACHE_LINE // raw.itemsize
    return raw[start : start + size]

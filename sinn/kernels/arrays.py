"""This module allocates arrays that are aligned for SIMD instructions."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CACHE_LINE = 64  # bytes


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Return a flat array of zeros that starts on a cache line, so that no SIMD vector straddles two lines."""
    raw = np.zeros(size + CACHE_LINE, dtype)
    start = -raw.ctypes.data % CACHE_LINE // raw.itemsize
    return raw[start : start + size]

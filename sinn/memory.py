"""Aligned memory, and the kinds of compiled function that work in it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sinn.checks import Array
from sinnbot_runtime.compiling import compiled

CACHE_LINE = 64  # bytes

# numba compiles a function again for each literal it is called with, but not for these.
ZERO: Any = np.intp(0)
ONE: Any = np.intp(1)

# A loop too long to repeat in each of its callers. It cannot allocate, and Python cannot call it.
routine = compiled(allocates=False, no_cpython_wrapper=True)
# The same, but for Python to call from any thread.
kernel = compiled(allocates=False, nogil=True)


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + CACHE_LINE, dtype)
    start = -raw.ctypes.data % CACHE_LINE // raw.itemsize
    return raw[start : start + size]

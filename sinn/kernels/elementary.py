"""This module computes exp, log and their kin in plain arithmetic, since LLVM cannot vectorise the C library's.

exp and log are good to about 1e-15.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic

from sinn.kernels.decorators import inlined

_NEGLIGIBLE = 1e-30
_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**52  # adding this rounds to a whole number, which then sits in the lowest bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(19, 0, -2))


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c in compiled code, as one fused instruction where the processor has one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """Generate the call of LLVM's fused multiply-add. numba calls this while it compiles."""
        real = ir.DoubleType()
        function = builder.module.declare_intrinsic("llvm.fmuladd", [real], ir.FunctionType(real, [real] * 3))
        return builder.call(function, args)

    return float64(float64, float64, float64), emit


@inlined
def exp(x: float) -> Any:
    """Return e**x, in arithmetic that LLVM can vectorise. x is clipped to ±700.

    The result is 2**n * e**r, where n is a whole number and r is small enough for a short Taylor series.
    """
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    shifted = x * (1 / _LN2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LN2
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = _multiply_add(total, r, coefficient)
    return total * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@inlined
def log(x: float) -> Any:
    """Return the natural logarithm of x > 0, in arithmetic that LLVM can vectorise.

    x is split into 2**n * m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)) is summed as a series.
    """
    bits = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (n << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = _multiply_add(total, s * s, coefficient)
    return np.int32(n) * _LN2 + 2 * s * total + (x - x)  # the last term keeps NaN and infinity visible


@inlined
def sigmoid(x: float) -> Any:
    """Return the logistic function 1 / (1 + e**-x), which maps any number to between 0 and 1."""
    return 1 / (1 + exp(-x))


@inlined
def softplus(x: float) -> Any:
    """Return log(1 + e**x), a smooth form of ReLU, computed so that a large x cannot overflow."""
    return (0.0 if x < 0 else x) + log(1 + exp(-abs(x)))


@inlined
def flush_to_zero(x: Any, signed: bool = True) -> Any:
    """Return x, or 0 if x is negligibly small. Pass `signed=False` if x cannot be negative.

    An optimiser's averages fade at every step, and would otherwise end as denormal numbers, which are very slow.
    """
    real = type(x)
    size = abs(x) if signed else x
    return real(0) if size < real(_NEGLIGIBLE) else x

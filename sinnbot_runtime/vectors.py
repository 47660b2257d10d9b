"""Questions about `LANES` floats in a row, in a few vector instructions. numba makes none out of such loops."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sinnbot_runtime.numba_internals import cgutils

LANES = 32
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


@intrinsic  # type: ignore[untyped-decorator]
def count_alike(_: Any, pointer: Any, value: Any) -> Any:
    """How many come before the first that is above or below `value`. A NaN is neither."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first_lane = builder.insert_element(_VECTOR(None), args[1], ir.IntType(32)(0))
        all_lanes = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), LANES)(None))
        differing = builder.bitcast(builder.fcmp_ordered("!=", _load(builder, args[0]), all_lanes), ir.IntType(LANES))
        return builder.zext(builder.cttz(differing, cgutils.false_bit), cgutils.intp_t)

    return types.intp(pointer, types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def extremes(_: Any, pointer: Any) -> Any:
    """The lowest and the highest, passing over NaN. With no number, they are infinity and minus infinity."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, kind, found = _load(builder, args[0]), ir.FunctionType(ir.DoubleType(), [_VECTOR]), []
        for name, within, bound in ("fmin", "<", math.inf), ("fmax", ">", -math.inf):
            bounds = _VECTOR([bound] * LANES)
            numbers = builder.select(builder.fcmp_ordered(within, values, bounds), values, bounds)
            reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}.v{LANES}f64")
            found.append(builder.call(reduce, [numbers], fastmath=("nnan", "nsz")))
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.float64, 2)(pointer), emit


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=8, typ=_VECTOR)

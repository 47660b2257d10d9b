"""The innermost loop of the matrix product, in explicit SIMD vectors that LLVM maps to any processor."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32


@intrinsic  # type: ignore[untyped-decorator]
def lanes(_: Any, pointer: Any) -> Any:
    """How many of the numbers at `pointer` fill a vector."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(VECTOR_BYTES * 8 // pointer.dtype.bitwidth)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def tile(_: Any, height: Any, vectors: Any, operands: Any, row: Any, column: Any) -> Any:
    """Compute the block of `out = start + a @ b` whose corner is (row, column), keeping its sums in registers.

    `height` and `vectors` are constants. `operands` is (out, start, a, b, first k, end of k).
    """
    real = operands[0][0].dtype
    count = VECTOR_BYTES * 8 // real.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, start, a, b, first, end = cgutils.unpack_tuple(builder, args[2])
        vector = ir.VectorType(context.get_value_type(real), count)
        name = f"llvm.fmuladd.v{count}f{real.bitwidth}"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
        rows = [builder.add(args[3], cgutils.intp_t(i)) for i in range(height.literal_value)]
        columns = [builder.add(args[4], cgutils.intp_t(j * count)) for j in range(vectors.literal_value)]

        def vector_at(matrix: Any, i: Any, j: Any) -> Any:
            pointer, stride = cgutils.unpack_tuple(builder, matrix)
            address = builder.gep(builder.gep(pointer, [builder.mul(i, stride)]), [j])
            return builder.bitcast(address, vector.as_pointer())

        def broadcast(i: Any, k: Any) -> Any:
            pointer, down, across = cgutils.unpack_tuple(builder, a)
            address = builder.gep(builder.gep(pointer, [builder.mul(k, across)]), [builder.mul(i, down)])
            one_lane = builder.insert_element(vector(None), builder.load(address), cgutils.int32_t(0))
            return builder.shuffle_vector(one_lane, one_lane, ir.VectorType(cgutils.int32_t, count)(None))

        def load(matrix: Any, i: Any) -> list[Any]:
            return [builder.load(vector_at(matrix, i, j), align=1) for j in columns]

        sums = [[cgutils.alloca_once_value(builder, value) for value in load(start, i)] for i in rows]
        with cgutils.for_range(builder, end, start=first) as loop:
            b_row = load(b, loop.index)
            for i, row_sums in zip(rows, sums, strict=True):
                factor = broadcast(i, loop.index)
                for total, value in zip(row_sums, b_row, strict=True):
                    builder.store(builder.call(fma, [factor, value, builder.load(total)]), total)
        for i, row_sums in zip(rows, sums, strict=True):
            for j, total in zip(columns, row_sums, strict=True):
                builder.store(builder.load(total), vector_at(out, i, j), align=1)

    return types.void(height, vectors, operands, types.intp, types.intp), emit

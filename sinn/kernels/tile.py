"""The innermost loop of the matrix product, in explicit SIMD vectors that LLVM maps to any processor."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sinn.kernels.matrix import MatrixView
from sinnbot_runtime.numba_internals import cgutils, cpu_features

VECTOR_BYTES = 64 if "+avx512f" in cpu_features() else 32
WIDEST_TILE = 4  # vectors


@intrinsic  # type: ignore[untyped-decorator]
def lanes(_: Any, pointer: Any) -> Any:
    """How many of the numbers at `pointer` fill a vector."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(VECTOR_BYTES * 8 // pointer.dtype.bitwidth)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def repeated(_: Any, number: Any, like: Any) -> Any:
    """A pointer of the same type as `like`, to as many copies of a constant as the widest tile reads."""
    if not isinstance(number, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real, count = context.get_value_type(like.dtype), WIDEST_TILE * VECTOR_BYTES * 8 // like.dtype.bitwidth
        copies = ir.ArrayType(real, count)([float(number.literal_value)] * count)
        stored = cgutils.global_constant(builder, "repeated", copies)
        stored.align = VECTOR_BYTES
        return builder.bitcast(stored, real.as_pointer())

    return like(number, like), emit


@contextlib.contextmanager
def _repeat(builder: Any, times: Any, initial: list[Any]) -> Iterator[list[Any]]:
    """Emit a loop that runs once or more. Its body replaces the yielded values with those for the next turn."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    variables = [builder.phi(value.type) for value in (times, *initial)]
    state = variables[1:]
    yield state
    left = builder.sub(variables[0], times.type(1))
    for variable, entering, again in zip(variables, (times, *initial), (left, *state), strict=True):
        variable.add_incoming(entering, before)
        variable.add_incoming(again, body)
    # Left to itself, LLVM unrolls the loop and runs out of registers. A loop's hints must begin with themselves.
    hints = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    hints.operands = (hints, builder.module.add_metadata(["llvm.loop.unroll.disable"]))
    builder.cbranch(builder.icmp_signed("!=", left, times.type(0)), body, after).set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def _opaque(builder: Any, pointer: Any) -> Any:
    """Hide where a pointer came from, or LLVM reaches evenly spaced rows by a slow chain of additions."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def tile(_: Any, height: Any, vectors: Any, operands: Any, row: Any, column: Any) -> Any:
    """Compute the block of `out = a @ b + c` whose corner is (row, column), with its sums in registers.

    `height` and `vectors` are constants. `operands` is (out, a, b, c, first k, end of k).
    """
    real = operands[0][0].dtype
    count = VECTOR_BYTES * 8 // real.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *matrices, first, end = cgutils.unpack_tuple(builder, args[2])
        out, a, b, c = (MatrixView(*cgutils.unpack_tuple(builder, matrix)) for matrix in matrices)
        top, left = args[3:]
        rows = [cgutils.intp_t(i) for i in range(height.literal_value)]
        vector = ir.VectorType(context.get_value_type(real), count)
        name = f"llvm.fmuladd.v{count}f{real.bitwidth}"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)

        def step(pointer: Any, times: Any, stride: Any) -> Any:
            return builder.gep(pointer, [builder.mul(times, stride)])

        def along(pointer: Any) -> list[Any]:
            first_vector = builder.bitcast(pointer, vector.as_pointer())
            return [builder.gep(first_vector, [cgutils.intp_t(j)]) for j in range(vectors.literal_value)]

        def block(corner: Any, row_step: Any) -> list[Any]:
            return [each for i in rows for each in along(step(step(corner, top, row_step), i, row_step))]

        def broadcast(pointer: Any) -> Any:
            one_lane = builder.insert_element(vector(None), builder.load(pointer), cgutils.int32_t(0))
            return builder.shuffle_vector(one_lane, one_lane, ir.VectorType(cgutils.int32_t, count)(None))

        a_rows = [_opaque(builder, step(a.flat, builder.add(top, i), a.row_step)) for i in rows]
        initial = [builder.mul(first, a.column_step), step(builder.gep(b.flat, [left]), first, b.row_step)]
        initial += [builder.load(pointer, align=1) for pointer in block(step(c.flat, left, c.column_step), c.row_step)]
        with _repeat(builder, builder.sub(end, first), initial) as state:
            a_offset, b_row, *sums = state
            b_values = [builder.load(pointer, align=1) for pointer in along(b_row)]
            a_values = [broadcast(builder.gep(pointer, [a_offset])) for pointer in a_rows]
            pairs = itertools.product(a_values, b_values)
            sums = [builder.call(fma, [*pair, total]) for pair, total in zip(pairs, sums, strict=True)]
            state[:] = builder.add(a_offset, a.column_step), builder.gep(b_row, [b.row_step]), *sums
        for total, pointer in zip(sums, block(builder.gep(out.flat, [left]), out.row_step), strict=True):
            builder.store(total, pointer, align=1)

    return types.void(height, vectors, operands, types.intp, types.intp), emit

"""This module generates the innermost loop of the matrix product, in SIMD vectors that LLVM maps to any processor."""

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
    """Return, in compiled code, how many numbers of the type that `pointer` points to fit in one SIMD vector."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(VECTOR_BYTES * 8 // pointer.dtype.bitwidth)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def repeated(_: Any, number: Any, like: Any) -> Any:
    """Return, in compiled code, a pointer to as many copies of the constant `number` as the widest tile reads.

    The pointer has the same type as `like`. With steps of 0 it serves as a matrix of zeros or ones of any size.
    """
    if not isinstance(number, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """Generate the constant array and a pointer to it. numba calls this while it compiles."""
        real = context.get_value_type(like.dtype)
        count = WIDEST_TILE * VECTOR_BYTES * 8 // like.dtype.bitwidth
        copies = ir.ArrayType(real, count)([float(number.literal_value)] * count)
        stored = cgutils.global_constant(builder, "repeated", copies)
        stored.align = VECTOR_BYTES
        return builder.bitcast(stored, real.as_pointer())

    return like(number, like), emit


@contextlib.contextmanager
def _repeat(builder: Any, times: Any, initial: list[Any]) -> Iterator[list[Any]]:
    """Generate an LLVM loop that runs `times` times, which must be at least once. The `with` block generates its body.

    This yields the list of loop variables, which start as `initial`. The block must replace the list's items with their
    values for the next iteration.
    """
    before = builder.block
    body = builder.append_basic_block()
    after = builder.append_basic_block()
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
    """Return the same pointer through an empty piece of assembly, which hides from LLVM how it was computed.

    Otherwise LLVM would reach evenly spaced rows by a slow chain of additions.
    """
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def tile(_: Any, height: Any, vectors: Any, operands: Any, row: Any, column: Any) -> Any:
    """Compute one block of `out = a @ b + c` in compiled code, with the block's sums held in SIMD registers.

    The block's top left corner is (row, column). It is `height` rows by `vectors` SIMD vectors, and both must be
    constants. `operands` is (out, a, b, c, first, end), and the products are summed for k in range(first, end).
    """
    real = operands[0][0].dtype
    count = VECTOR_BYTES * 8 // real.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        """Generate a tile's instructions: load c, add a[i, k] * b[k, :] for each k, and store the sums in out."""
        _, _, packed_operands, top, left = args
        *matrices, first, end = cgutils.unpack_tuple(builder, packed_operands)
        out, a, b, c = (MatrixView(*cgutils.unpack_tuple(builder, matrix)) for matrix in matrices)
        rows = [cgutils.intp_t(i) for i in range(height.literal_value)]
        vector = ir.VectorType(context.get_value_type(real), count)
        name = f"llvm.fmuladd.v{count}f{real.bitwidth}"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)

        def advance(pointer: Any, times: Any, stride: Any) -> Any:
            """Generate the address `pointer + times * stride`, counted in elements."""
            return builder.gep(pointer, [builder.mul(times, stride)])

        def vector_pointers(pointer: Any) -> list[Any]:
            """Generate the address of each SIMD vector in one row of the tile, which starts at `pointer`."""
            first_vector = builder.bitcast(pointer, vector.as_pointer())
            return [builder.gep(first_vector, [cgutils.intp_t(j)]) for j in range(vectors.literal_value)]

        def tile_pointers(corner: Any, row_step: Any) -> list[Any]:
            """Generate the address of each SIMD vector in the tile. `corner` points to its left column in row 0."""
            return [
                each for i in rows for each in vector_pointers(advance(advance(corner, top, row_step), i, row_step))
            ]

        def broadcast(pointer: Any) -> Any:
            """Generate a load of one number, copied into every lane of a SIMD vector."""
            one_lane = builder.insert_element(vector(None), builder.load(pointer), cgutils.int32_t(0))
            return builder.shuffle_vector(one_lane, one_lane, ir.VectorType(cgutils.int32_t, count)(None))

        a_rows = [_opaque(builder, advance(a.flat, builder.add(top, i), a.row_step)) for i in rows]
        initial = [builder.mul(first, a.column_step), advance(builder.gep(b.flat, [left]), first, b.row_step)]
        initial += [
            builder.load(pointer, align=1)
            for pointer in tile_pointers(advance(c.flat, left, c.column_step), c.row_step)
        ]
        with _repeat(builder, builder.sub(end, first), initial) as state:
            a_offset, b_row, *sums = state
            b_values = [builder.load(pointer, align=1) for pointer in vector_pointers(b_row)]
            a_values = [broadcast(builder.gep(pointer, [a_offset])) for pointer in a_rows]
            pairs = itertools.product(a_values, b_values)
            sums = [builder.call(fma, [*pair, total]) for pair, total in zip(pairs, sums, strict=True)]
            state[:] = builder.add(a_offset, a.column_step), builder.gep(b_row, [b.row_step]), *sums
        for total, pointer in zip(sums, tile_pointers(builder.gep(out.flat, [left]), out.row_step), strict=True):
            builder.store(total, pointer, align=1)

    return types.void(height, vectors, operands, types.intp, types.intp), emit

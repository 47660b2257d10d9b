"""This module gives compiled loops raw pointers, and lets them call a C function by its address.

numba indexes a pointer without testing for negative positions, which lets LLVM vectorise the loop around it. A pointer
also compiles several times faster than a slice. Each function here is a numba intrinsic: it runs at compile time, and
returns a signature and an `emit` function that writes the LLVM code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sinnbot_runtime.numba_internals import cgutils

Pointer = Any


@intrinsic  # type: ignore[untyped-decorator]
def at(_: Any, source: Any, offset: Any) -> Any:
    """Return a pointer that is `offset` numbers into a contiguous array, or that far past another pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(source, types.Array)
        start = context.make_array(source)(context, builder, args[0]).data if is_array else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(source.dtype)(source, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def copy(_: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` numbers from the pointer `source` to the pointer `target`. The two ranges must not overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, args[1], args[0], args[2], source.dtype.bitwidth // 8)

    return types.void(source, target, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, pointer: Any) -> Any:
    """Ask the processor to start loading the memory at `pointer`, because the loop will read it soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        address = builder.bitcast(args[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read = int32(0)
        keep_close = int32(3)
        is_data = int32(1)
        builder.call(function, [address, read, keep_close, is_data])

    return types.void(pointer), emit


@intrinsic  # type: ignore[untyped-decorator]
def call_back(_: Any, address: Any, array: Any, record: Any) -> Any:
    """Call the C function `int32 (void *, void *)` at this address, with an array's data and a record.

    The engine calls a user's step function in this way, so that its loop need not be compiled again for each strategy.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [cgutils.voidptr_t] * 2)
        pointers = context.make_array(array)(context, builder, args[1]).data, args[2]
        function = builder.inttoptr(args[0], kind.as_pointer())
        return builder.call(function, [builder.bitcast(each, cgutils.voidptr_t) for each in pointers])

    return types.int32(address, array, record), emit

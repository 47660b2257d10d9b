"""`MatrixView` lets compiled loops say `x.T` instead of handling pointers and strides."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import overload_attribute

from sinn.kernels.decorators import macro, routine
from sinnbot_runtime.numba_internals import NO_ALLOCATION
from sinnbot_runtime.pointers import Pointer, at


class MatrixView(NamedTuple):
    """A matrix in memory that something else owns. Entry (i, j) is `flat[i * row_step + j * column_step]`.

    It exists only in compiled code, and checks nothing. A step of 0 repeats one row or column.
    """

    flat: Pointer
    rows: int
    columns: int
    row_step: int
    column_step: int

    @property
    def T(self) -> "MatrixView":
        """The transpose, as a view of the same memory."""
        return MatrixView(self.flat, self.columns, self.rows, self.column_step, self.row_step)

    @property
    def size(self) -> int:
        """The length of `flat`, padding included, for a matrix stored by row."""
        return self.rows * self.row_step


@macro
def column(matrix: MatrixView, j: int) -> Pointer:
    """Return a pointer to the start of column j, in a matrix that is stored by column."""
    return at(matrix.flat, j * matrix.column_step)


# numba knows a named tuple's fields, but has to be told of its properties.
_INLINED = {
    "strict": False,
    "jit_options": {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **NO_ALLOCATION},
}


def _getter(owner: Any, name: str) -> Any:
    """Return the function that numba should compile for the attribute `name` of the named tuple type `owner`.

    This makes the properties of `MatrixView` work in compiled code. numba asks about every named tuple in the process,
    so another tuple's field of the same name must still be read as a field. None means "no such attribute".
    """
    if name in owner.fields:
        index = owner.fields.index(name)
        return lambda self: self[index]
    if owner.instance_class is not MatrixView:
        return None
    return getattr(MatrixView, name).fget


overload_attribute(types.NamedTuple, "T", **_INLINED)(lambda self: _getter(self, "T"))
overload_attribute(types.NamedTuple, "size", **_INLINED)(lambda self: _getter(self, "size"))


@routine
def assign(out: MatrixView, source: MatrixView) -> None:
    """Copy `source` into `out`. The two have the same shape, and each may be stored by row or by column."""
    if out.rows < out.columns:  # keep the longer loop inside
        out = out.T
        source = source.T
    for j in range(out.columns):
        for i in range(out.rows):
            out.flat[i * out.row_step + j * out.column_step] = source.flat[i * source.row_step + j * source.column_step]

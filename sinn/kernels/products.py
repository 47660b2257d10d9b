"""This module has the one compiled matrix product, and the forms in which the forward and backward passes use it.

Every element is summed over k in rising order, whatever tile it falls in. That is why a row's result does not
depend on the rows around it, which no BLAS promises.
"""

from typing import Any

from sinn.kernels.decorators import macro, routine
from sinn.kernels.layout import Workspace, column_blocks
from sinn.kernels.matrix import MatrixView, assign
from sinn.kernels.tile import WIDEST_TILE, lanes, repeated, tile
from sinnbot_runtime.pointers import at

DEPTH_BLOCK = 256  # this many rows of one strip of b stay in the first-level cache
FEW_ROWS = 16  # up to here, transposing a batch's deltas is cheaper than transposing the weights


@routine
def multiply_add(out: MatrixView, a: MatrixView, b: MatrixView, c: MatrixView) -> None:
    """Compute out = a @ b + c, a tile at a time, with the sums of each tile held in SIMD registers.

    `a` may be stored in any way. The other matrices must be stored by row, and padded to whole vectors.
    """
    rows = out.rows
    depth = b.rows
    columns = out.columns
    width = lanes(out.flat)
    first = 0
    while first < depth:
        operands = (out, a, b, c, first, min(first + DEPTH_BLOCK, depth))
        column = 0
        # A single row needs a wide tile to have enough independent sums.
        while rows == 1 and columns - column > (WIDEST_TILE - 1) * width:
            tile(1, WIDEST_TILE, operands, 0, column)
            column += WIDEST_TILE * width
        while column < columns:
            # A multiply-add takes four cycles and two can start in each cycle, so a tile needs eight sums or more.
            row = 0
            if columns - column > width:
                while rows - row >= 6 and rows - row != 8:
                    tile(6, 2, operands, row, column)
                    row += 6
                while rows - row >= 4:
                    tile(4, 2, operands, row, column)
                    row += 4
                while row < rows:
                    tile(1, 2, operands, row, column)
                    row += 1
            else:
                while rows - row >= 8:
                    tile(8, 1, operands, row, column)
                    row += 8
                while row < rows:
                    tile(1, 1, operands, row, column)
                    row += 1
            column += 2 * width
        c = out
        first += DEPTH_BLOCK


@macro
def multiply(out: MatrixView, a: MatrixView, b: MatrixView, add: bool = False) -> None:
    """Compute the matrix product out = a @ b, or out += a @ b if `add` is set."""
    multiply_add(out, a, b, out if add else MatrixView(repeated(0, out.flat), out.rows, out.columns, 0, 0))


@macro
def sum_rows(out: MatrixView, a: MatrixView, add: bool) -> None:
    """Write the sum of the rows of `a` to the one row of `out`, or add it to that row if `add` is set."""
    ones = MatrixView(repeated(1, a.flat), 1, a.rows, 0, 0)
    multiply(out, ones, a, add)


@macro
def multiply_by_transpose(
    out: MatrixView, a: MatrixView, w: MatrixView, layer: Any, work: Workspace, same_weights: bool
) -> None:
    """Compute out = a @ w.T, where w is a layer's weights. The backward pass sends deltas down a layer this way.

    The right side of a product must be stored by row, so either `a` (if it has few rows) or `w` is copied transposed.
    `same_weights` says that the transposed copy of `w` from the last call can be used again.
    """
    if a.rows <= FEW_ROWS and not same_weights:
        a_copy, result = column_blocks(work, FEW_ROWS, a.rows, a.columns, out.columns)
        assign(a_copy, a)
        multiply(result.T, w, a_copy.T)
        assign(out, result)
    else:
        transposed = MatrixView(at(work.transposed, layer.transposed), w.columns, w.rows, out.row_step, 1)
        if not same_weights:
            assign(transposed, w.T)
        multiply(out, a, transposed)

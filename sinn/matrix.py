"""The one compiled matrix product behind both passes.

Every element is summed over k in rising order, whatever tile it falls in. That is why a row's result does not
depend on the rows around it, which no BLAS promises.
"""

from sinn.memory import routine
from sinn.tile import lanes, tile
from sinnbot_runtime.pointers import Pointer

Matrix = tuple[Pointer, int]  # the first element, and the step to the next row
Strided = tuple[Pointer, int, int]  # the same, and the step to the next column: swap the steps to transpose

DEPTH_BLOCK = 256  # this many rows of one strip of b stay in the first-level cache


@routine
def product(out: Matrix, start: Matrix, a: Strided, b: Matrix, rows: int, depth: int, columns: int) -> None:
    """out = start + a @ b, where a is (rows, depth). Rows of out, start and b are padded to whole vectors."""
    width = lanes(out[0])
    first = 0
    while first < depth:
        operands = (out, start, a, b, first, min(first + DEPTH_BLOCK, depth))
        column = 0
        while rows == 1 and columns - column > 3 * width:  # a lone row finds its sums side by side
            tile(1, 4, operands, 0, column)
            column += 4 * width
        while column < columns:
            # A multiply-add takes four cycles and two start in each, so a tile needs eight sums or more.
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
        start = out
        first += DEPTH_BLOCK


@routine
def transpose(out: Matrix, source: Matrix, rows: int, columns: int) -> None:
    """out = source.T, where source is (rows, columns)."""
    (target, target_stride), (origin, origin_stride) = out, source
    if rows < columns:  # keep the longer loop inside
        rows, columns = columns, rows
        read_steps, write_steps = (1, origin_stride), (target_stride, 1)
    else:
        read_steps, write_steps = (origin_stride, 1), (1, target_stride)
    for j in range(columns):
        for i in range(rows):
            target[i * write_steps[0] + j * write_steps[1]] = origin[i * read_steps[0] + j * read_steps[1]]

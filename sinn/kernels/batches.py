"""This module shuffles the training rows, and copies a batch of them into the network's working memory."""

from typing import Any

import numpy as np

from sinn.kernels.arrays import CACHE_LINE, Array
from sinn.kernels.decorators import macro
from sinn.kernels.matrix import MatrixView, column
from sinnbot_runtime.pointers import at, copy, prefetch

Batch = tuple[Array, int, int]  # row numbers, and where in them this batch begins and ends

PREFETCH_ROWS = 16  # shuffled rows come from slow memory, so each is asked for this far in advance


@macro
def shuffle(order: Array, random: Any) -> Any:
    """Shuffle the row numbers in `order` in place (Fisher-Yates), and return the random generator's new state.

    `random` is the state of a 64-bit linear congruential generator, of which only the top half is used.
    """
    rows = at(order, 0)
    half = np.uint64(32)
    for i in range(1, len(order)):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = np.intp((random >> half) * np.uint64(i + 1) >> half)
        rows[i], rows[j] = rows[j], rows[i]
    return random


@macro
def take_rows(inputs: MatrixView, targets: MatrixView, x: Array, y: Array, order: Array, start: int) -> None:
    """Copy the examples numbered `order[start:]` from x and y, until `inputs` and `targets` are full.

    `inputs` is stored by row and `targets` by column. Rows that will be needed soon are prefetched into the cache.
    """
    chosen = at(order, start)
    x_width = x.shape[1]
    y_width = y.shape[1]
    for i in range(inputs.rows):
        if start + i + PREFETCH_ROWS < len(order):
            soon = chosen[i + PREFETCH_ROWS]
            ahead = 0
            while ahead < x_width:
                prefetch(at(x, soon * x_width + ahead))
                ahead += CACHE_LINE // x.itemsize
            prefetch(at(x, soon * x_width + x_width - 1))
            prefetch(at(y, soon * y_width))
        copy(at(x, chosen[i] * x_width), at(inputs.flat, i * inputs.row_step), x_width)
    for j in range(y_width):
        for i in range(inputs.rows):
            column(targets, j)[i] = at(y, j)[chosen[i] * y_width]

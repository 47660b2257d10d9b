"""A batch's error and its gradient, two ways: by backpropagation, and by finite differences to check it."""

import numpy as np

from sinn.kernels.arrays import Array
from sinn.kernels.batches import Batch, take_rows
from sinn.kernels.decorators import kernel
from sinn.kernels.layout import BLOCK, Workspace, block_of, column_blocks
from sinn.kernels.matrix import assign
from sinn.layers import backward, forward
from sinn.losses import Loss, apply_loss

GRADIENTS = ("backpropagation", "finite_differences")


@kernel
def total_error(
    layers: Array, loss: Loss, work: Workspace, x: Array, y: Array, batch: Batch, backpropagate: bool
) -> float:
    """The error summed over the batch. If asked, leaves its gradient in `work.gradient`."""
    order, begin, end = batch
    total = 0.0
    for start in range(begin, end, BLOCK):
        rows = min(BLOCK, end - start)
        inputs = block_of(layers[0], work.values, rows)
        outputs, targets = column_blocks(work, BLOCK, rows, layers[-1].size, y.shape[1])
        take_rows(inputs, targets, x, y, order, start)

        assign(outputs, forward(layers, work.weights, work.values, inputs))
        apply_loss(loss, outputs, targets, work.errors)  # turns the outputs into the error's slopes
        for i in range(rows):
            total += work.errors[i]
        if backpropagate:
            backward(layers, work, outputs, start > begin)
    return total


def nudge_for(weights: Array) -> float:
    """The step that balances rounding against curvature in a central difference."""
    return float(np.finfo(weights.dtype).eps ** (1 / 3))


@kernel
def finite_differences(
    layers: Array, loss: Loss, work: Workspace, x: Array, y: Array, batch: Batch, nudge: float
) -> None:
    """The gradient without calculus, left in `work.gradient`: nudge each weight both ways, and measure the error.

    It costs two forward passes a weight, and shares nothing with the backward pass.
    """
    weights = work.weights
    for index in range(1, len(layers)):
        layer = layers[index]
        for row in range(layer.weights, layer.biases + 1, layer.stride):
            for i in range(row, row + layer.size):
                weight = weights[i]
                step = nudge * max(1.0, abs(weight))
                weights[i] = weight + step
                high, above = weights[i], total_error(layers, loss, work, x, y, batch, False)
                weights[i] = weight - step
                low, below = weights[i], total_error(layers, loss, work, x, y, batch, False)
                weights[i] = weight
                work.gradient[i] = (above - below) / (high - low)

"""This module computes a batch's error and its gradient: by backpropagation, or by finite differences as a check."""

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
    """Run a batch of examples through the network, and return the loss summed over the batch.

    With `backpropagate`, the gradient of that sum is left in `work.gradient`. `batch` picks the rows of x and y.
    """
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
    """Return the relative step for finite differences that balances rounding and curvature in the weights' dtype."""
    return float(np.finfo(weights.dtype).eps ** (1 / 3))


@kernel
def finite_differences(
    layers: Array, loss: Loss, work: Workspace, x: Array, y: Array, batch: Batch, nudge: float
) -> None:
    """Estimate the gradient of a batch's error without calculus, and leave it in `work.gradient`.

    Each weight is nudged up and down, and the change in the error is measured. That costs two forward passes a weight.
    It shares no code with the backward pass, and so can check it.
    """
    weights = work.weights
    for index in range(1, len(layers)):
        layer = layers[index]
        for row in range(layer.weights, layer.biases + 1, layer.stride):
            for i in range(row, row + layer.size):
                weight = weights[i]
                step = nudge * max(1.0, abs(weight))
                weights[i] = weight + step
                high = weights[i]
                error_at_high = total_error(layers, loss, work, x, y, batch, False)
                weights[i] = weight - step
                low = weights[i]
                error_at_low = total_error(layers, loss, work, x, y, batch, False)
                weights[i] = weight
                work.gradient[i] = (error_at_high - error_at_low) / (high - low)

"""The gradient without calculus: nudge each weight both ways and measure the change in error.

It costs two compiled forward passes a weight. It shares nothing with the backward pass, so it can check it.
"""

import numpy as np

from sinn.checks import Array
from sinn.layout import Workspace
from sinn.losses import Loss
from sinn.memory import kernel
from sinn.passes import Batch, total_error

GRADIENTS = ("backpropagation", "finite_differences")


def nudge_for(weights: Array) -> float:
    """The step that balances rounding against curvature in a central difference."""
    return float(np.finfo(weights.dtype).eps ** (1 / 3))


@kernel
def nudge_weights(layers: Array, loss: Loss, work: Workspace, x: Array, y: Array, batch: Batch, nudge: float) -> None:
    """Leave the gradient of the batch's total error in `work.gradient`."""
    weights, backpropagate = work.weights, bool(np.False_)
    for index in range(1, len(layers)):
        layer = layers[index]
        for row in range(layer.weights, layer.biases + 1, layer.stride):
            for i in range(row, row + layer.size):
                weight = weights[i]
                step = nudge * max(1.0, abs(weight))
                weights[i] = weight + step
                high, above = weights[i], total_error(layers, loss, work, x, y, batch, backpropagate)
                weights[i] = weight - step
                low, below = weights[i], total_error(layers, loss, work, x, y, batch, backpropagate)
                weights[i] = weight
                work.gradient[i] = (above - below) / (high - low)

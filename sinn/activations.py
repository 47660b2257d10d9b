"""What a neuron does to its weighted sum z to get its value a, and the slope da/dz of that."""

import numpy as np

from sinn.kernels.decorators import routine
from sinn.kernels.elementary import exp, sigmoid, softplus
from sinn.kernels.matrix import MatrixView

ACTIVATIONS = ("identity", "sigmoid", "tanh", "softplus", "relu", "leaky_relu")
IDENTITY, SIGMOID, TANH, SOFTPLUS, RELU, LEAKY_RELU = range(len(ACTIVATIONS))
LEAK = 0.01


@routine
def activate(kind: int, sums: MatrixView) -> None:
    """Replace each weighted sum with the neuron's value."""
    z, count = sums.flat, sums.size
    real = type(z[0])  # a bare constant would widen float32 arithmetic to float64
    if kind in (RELU, LEAKY_RELU):
        leak = real(LEAK if kind == LEAKY_RELU else 0.0)
        for i in range(count):
            z[i] *= real(1) if z[i] > 0 else leak  # assigning 0 would become a slow masked store
    elif kind == SIGMOID:
        for i in range(count):
            z[i] = sigmoid(np.float64(z[i]))
    elif kind == TANH:
        for i in range(count):
            z[i] = 2 * sigmoid(2.0 * z[i]) - 1
    elif kind == SOFTPLUS:
        for i in range(count):
            z[i] = softplus(np.float64(z[i]))


@routine
def apply_slope(kind: int, values: MatrixView, deltas: MatrixView) -> None:
    """Multiply each delta by da/dz. Each slope follows from the value a, so the sums need not be kept."""
    a, delta, count = values.flat, deltas.flat, values.size
    real = type(a[0])
    if kind in (RELU, LEAKY_RELU):
        leak = real(LEAK if kind == LEAKY_RELU else 0.0)
        for i in range(count):
            delta[i] *= real(1) if a[i] > 0 else leak
    elif kind == SIGMOID:
        for i in range(count):
            delta[i] *= a[i] * (real(1) - a[i])
    elif kind == TANH:
        for i in range(count):
            delta[i] *= (real(1) + a[i]) * (real(1) - a[i])
    elif kind == SOFTPLUS:
        for i in range(count):
            delta[i] *= 1 - exp(-np.float64(a[i]))

"""What a neuron does to its weighted sum, and the slope of that, as compiled loops over a block of neurons."""

import numpy as np

from sinn.elementary import exp, sigmoid, softplus
from sinn.memory import routine
from sinnbot_runtime.pointers import Pointer

ACTIVATIONS = ("identity", "sigmoid", "tanh", "softplus", "relu", "leaky_relu")
IDENTITY, SIGMOID, TANH, SOFTPLUS, RELU, LEAKY_RELU = range(len(ACTIVATIONS))
LEAK = 0.01


@routine
def activate(kind: int, values: Pointer, count: int) -> None:
    """Replace each weighted sum with the neuron's value."""
    real = type(values[0])  # a bare constant would widen float32 arithmetic to float64
    if kind >= RELU:
        leak = real(LEAK if kind == LEAKY_RELU else 0.0)
        for i in range(count):
            values[i] *= real(1) if values[i] > 0 else leak  # assigning 0 would become a slow masked store
    elif kind == SOFTPLUS:
        for i in range(count):
            values[i] = softplus(np.float64(values[i]))
    elif kind != IDENTITY:
        stretch = 2.0 if kind == TANH else 1.0  # tanh z = 2 sigmoid(2z) - 1
        for i in range(count):
            values[i] = stretch * sigmoid(stretch * values[i]) - (stretch - 1)


@routine
def apply_slope(kind: int, values: Pointer, deltas: Pointer, count: int) -> None:
    """Turn d error / d value into d error / d sum. Each slope follows from the value, so sums are not kept."""
    real = type(values[0])
    if kind >= RELU:
        leak = real(LEAK if kind == LEAKY_RELU else 0.0)
        for i in range(count):
            deltas[i] *= real(1) if values[i] > 0 else leak
    elif kind == SOFTPLUS:
        for i in range(count):
            deltas[i] *= 1 - exp(-np.float64(values[i]))
    elif kind != IDENTITY:
        floor = real(-1.0 if kind == TANH else 0.0)  # sigmoid: v (1 - v); tanh: (v + 1) (1 - v)
        for i in range(count):
            deltas[i] *= (values[i] - floor) * (real(1) - values[i])

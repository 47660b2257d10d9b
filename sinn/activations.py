"""An activation turns a neuron's weighted sum z into its value a. This module has each one and its slope da/dz."""

import numpy as np

from sinn.kernels.decorators import routine
from sinn.kernels.elementary import exp, sigmoid, softplus
from sinn.kernels.matrix import MatrixView

ACTIVATIONS = ("identity", "sigmoid", "tanh", "softplus", "relu", "leaky_relu")
IDENTITY, SIGMOID, TANH, SOFTPLUS, RELU, LEAKY_RELU = range(len(ACTIVATIONS))
LEAK = 0.01  # the slope of leaky ReLU below zero


@routine
def activate(kind: int, sums: MatrixView) -> None:
    """Apply an activation function in place: replace each weighted sum z in `sums` with the neuron's value f(z).

    `kind` is an index into ACTIVATIONS. The identity leaves the sums as they are.
    """
    z = sums.flat
    count = sums.size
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
    """Backpropagate through an activation function: multiply each entry of `deltas` by da/dz, in place.

    `kind` is an index into ACTIVATIONS. Each slope is computed from the neuron's value a in `values`, so the forward
    pass need not keep the weighted sums z.
    """
    a = values.flat
    delta = deltas.flat
    count = values.size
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

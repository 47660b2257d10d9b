"""An optimiser moves the weights against the gradient.

In each formula w is a weight, and g is the slope of the error in w, averaged over the batch.
"""

import math
from typing import NamedTuple

from sinn.kernels.arrays import Array
from sinn.kernels.decorators import macro
from sinn.kernels.elementary import flush_to_zero
from sinn.kernels.layout import weights_of

OPTIMISERS = ("sgd", "momentum", "adam")
SGD, MOMENTUM, ADAM = range(len(OPTIMISERS))
SCHEDULES = ("constant", "linear", "cosine")
CONSTANT, LINEAR, COSINE = range(len(SCHEDULES))

BETA_2 = 0.999
EPSILON = 1e-8  # Adam's


class Optimiser(NamedTuple):
    """An optimiser's settings and its running state, in a form that compiled code can take."""

    kind: int  # an index into OPTIMISERS
    schedule: int  # an index into SCHEDULES
    total_steps: int  # the number of steps over which the schedule lowers the learning rate
    learning_rate: float
    momentum: float
    weight_decay: float
    velocity: Array  # for each weight, a fading sum of its past slopes
    mean_square: Array  # for each weight, a fading mean of the squares of its past slopes


@macro
def sgd(w: Array, gradient: Array, scale: float, rate: float) -> None:
    """Take one step of plain gradient descent, in place: w -= rate g, where g = gradient * scale."""
    real = type(w[0])  # a bare number would widen float32 arithmetic to float64
    for i in range(len(w)):
        g = gradient[i] * real(scale)
        w[i] -= real(rate) * g


@macro
def momentum(w: Array, gradient: Array, scale: float, rate: float, optimiser: Optimiser) -> None:
    """Take one step of descent with momentum, in place: v = beta v + g and w -= rate v, where g = gradient * scale."""
    real = type(w[0])
    beta = optimiser.momentum
    for i in range(len(w)):
        g = gradient[i] * real(scale)
        v = real(beta) * optimiser.velocity[i] + g
        optimiser.velocity[i] = flush_to_zero(v)
        w[i] -= real(rate) * v


@macro
def adam(w: Array, gradient: Array, scale: float, rate: float, optimiser: Optimiser, t: float) -> None:
    """Take step number t (from 1) of Adam, in place: w -= rate m / (sqrt(s) + epsilon).

    m and s are fading means of g and g², where g = gradient * scale.

    m is (1 - beta_1) times momentum's v. Both means start at zero, and dividing each by 1 - beta**t undoes that
    bias. Those factors are the same for every weight, so they go into the rate and epsilon.
    """
    real = type(w[0])
    beta_1 = optimiser.momentum
    correction = math.sqrt(1 - math.pow(BETA_2, t))
    rate *= (1 - beta_1) * correction / (1 - math.pow(beta_1, t))
    epsilon = EPSILON * correction
    for i in range(len(w)):
        g = gradient[i] * real(scale)
        v = real(beta_1) * optimiser.velocity[i] + g
        s = real(BETA_2) * optimiser.mean_square[i] + real(1 - BETA_2) * g * g
        optimiser.velocity[i] = flush_to_zero(v)
        optimiser.mean_square[i] = flush_to_zero(s, signed=False)
        w[i] -= real(rate) * v / (math.sqrt(s) + real(epsilon))


@macro
def update(optimiser: Optimiser, layers: Array, weights: Array, gradient: Array, scale: float, step: int) -> None:
    """Update the weights after one batch: apply the learning rate's schedule, weight decay and the optimiser's step.

    `step` counts the updates from 0. `scale` turns the batch's summed gradient into its mean.
    """
    rate = optimiser.learning_rate
    done = step / optimiser.total_steps
    if optimiser.schedule == LINEAR:
        rate *= 1 - done
    elif optimiser.schedule == COSINE:
        rate *= (1 + math.cos(math.pi * done)) / 2

    if optimiser.weight_decay > 0:  # As in AdamW, decay is separate from the gradient. It spares the biases.
        keep = type(weights[0])(1 - rate * optimiser.weight_decay)
        for index in range(1, len(layers)):
            w, _ = weights_of(layers[index], weights)
            for i in range(w.size):
                w.flat[i] = flush_to_zero(w.flat[i]) * keep

    if optimiser.kind == SGD:
        sgd(weights, gradient, scale, rate)
    elif optimiser.kind == MOMENTUM:
        momentum(weights, gradient, scale, rate, optimiser)
    else:
        adam(weights, gradient, scale, rate, optimiser, step + 1.0)

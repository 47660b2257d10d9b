"""A loss measures how wrong an output is. Each function here gives that error, and its slope in the output."""

import math
from typing import NamedTuple

import numpy as np

from sinn.kernels.arrays import Array
from sinn.kernels.decorators import macro, routine
from sinn.kernels.elementary import exp, log, sigmoid, softplus
from sinn.kernels.matrix import MatrixView, column

LOSSES = ("squared", "huber", "binary_cross_entropy", "cross_entropy", "student_t")
SQUARED, HUBER, BINARY_CROSS_ENTROPY, CROSS_ENTROPY, STUDENT_T = range(len(LOSSES))


class Loss(NamedTuple):
    """A loss function and its settings, as numbers that compiled code can take."""

    kind: int  # an index into LOSSES
    shape: float  # Huber's threshold, or Student's degrees of freedom
    constant: float  # added to the error of each target
    gradient_scale: float  # multiplies the gradient in training, but not the error that is reported

    @classmethod
    def named(cls, name: str, outputs: int, huber_delta: float, degrees_of_freedom: float) -> "Loss":
        """Return the loss with this name, for a network with this many outputs.

        Cross-entropy with a single output is a choice between two labels, so it becomes binary cross-entropy.
        """
        kind = LOSSES.index(name)
        if kind == STUDENT_T:
            nu = degrees_of_freedom
            normaliser = math.lgamma(nu / 2) - math.lgamma((nu + 1) / 2) + math.log(nu * math.pi) / 2
            return cls(kind, nu, normaliser, 1.0)
        if kind == CROSS_ENTROPY and outputs == 1:
            kind = BINARY_CROSS_ENTROPY
        # The textbook delta rule descends half of the squared error; its learning rates carry over.
        return cls(kind, huber_delta, 0.0, 0.5 if kind == SQUARED else 1.0)


@macro
def squared(miss: float) -> tuple[float, float]:
    """Return the squared error and its slope in the output. `miss` is the output less the target."""
    return miss * miss, 2 * miss


@macro
def huber(miss: float, threshold: float) -> tuple[float, float]:
    """Return the Huber loss and its slope in the output. `miss` is the output less the target.

    The loss is half the square up to the threshold, and a straight line beyond it, so that outliers count for less.
    """
    slope = threshold if miss > threshold else miss
    slope = -threshold if miss < -threshold else slope
    return slope * (miss - slope / 2), slope


@macro
def binary_cross_entropy(log_odds: float, target: float) -> tuple[float, float]:
    """Return -target log p - (1 - target) log(1 - p), where p = sigmoid(log_odds), and its slope in `log_odds`."""
    return softplus(log_odds) - target * log_odds, sigmoid(log_odds) - target


@macro
def student_t(miss: float, log_scale: float, nu: float, constant: float) -> tuple[float, float, float]:
    """Return the negative log-density of Student's t at the target, and its slopes in the centre and the log-scale.

    `miss` is the predicted centre less the target, `nu` the degrees of freedom, and `constant` the log of the density's
    normalising divisor.
    """
    per_scale = exp(-log_scale)
    z = miss * per_scale
    slope_in_z = (nu + 1) * z / (nu + z * z)
    return constant + log_scale + (nu + 1) / 2 * log(1 + z * z / nu), slope_in_z * per_scale, 1 - slope_in_z * z


@macro
def cross_entropy(outputs: MatrixView, targets: MatrixView, i: int) -> float:
    """Return -sum(target log p) for row i, where p = softmax(outputs).

    Each output in that row is replaced with the slope of the error in that output, which is p - target.
    """
    top = np.float64(column(outputs, 0)[i])  # taken from every output, so that exp cannot overflow
    for j in range(outputs.columns):
        if column(outputs, j)[i] > top:
            top = column(outputs, j)[i]
    total = 0.0
    for j in range(outputs.columns):
        total += exp(column(outputs, j)[i] - top)
    log_total = top + log(total)
    error = 0.0
    for j in range(outputs.columns):
        output = column(outputs, j)
        target = column(targets, j)
        log_p = output[i] - log_total
        error -= target[i] * log_p
        output[i] = exp(log_p) - target[i]
    return error


@routine
def apply_loss(loss: Loss, outputs: MatrixView, targets: MatrixView, errors: Array) -> None:
    """Compare a block of outputs with their targets, and put each row's error in `errors`.

    Each output is replaced with the slope of the error in that output, which is where the backward pass starts.
    """
    rows = outputs.rows
    if loss.kind == CROSS_ENTROPY:
        for i in range(rows):
            errors[i] = cross_entropy(outputs, targets, i)
        return
    for i in range(rows):
        errors[i] = 0.0
    for j in range(targets.columns):
        output = column(outputs, j)
        target = column(targets, j)
        if loss.kind == SQUARED:
            for i in range(rows):
                error, output[i] = squared(np.float64(output[i] - target[i]))
                errors[i] += error
        elif loss.kind == HUBER:
            for i in range(rows):
                error, output[i] = huber(np.float64(output[i] - target[i]), loss.shape)
                errors[i] += error
        elif loss.kind == BINARY_CROSS_ENTROPY:
            for i in range(rows):
                error, output[i] = binary_cross_entropy(np.float64(output[i]), target[i])
                errors[i] += error
        else:
            log_scale = column(outputs, targets.columns + j)
            for i in range(rows):
                miss = output[i] - target[i]
                error, output[i], log_scale[i] = student_t(miss, np.float64(log_scale[i]), loss.shape, loss.constant)
                errors[i] += error

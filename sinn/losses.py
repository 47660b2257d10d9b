"""How wrong an output is, and the slope of that, as compiled loops over a block of rows."""

import math
from typing import NamedTuple

import numpy as np

from sinn.elementary import exp, log, sigmoid, softplus
from sinn.layout import BLOCK
from sinn.memory import routine
from sinnbot_runtime.pointers import Pointer, at

LOSSES = ("squared", "huber", "binary_cross_entropy", "cross_entropy", "student_t")
SQUARED, HUBER, YES_NO, LABELS, STUDENT_T = range(len(LOSSES))


class Loss(NamedTuple):
    kind: int
    shape: float  # Huber's threshold, or Student's degrees of freedom
    constant: float  # added to the error of each target
    gradient_scale: float

    @classmethod
    def named(cls, name: str, outputs: int, huber_delta: float, degrees_of_freedom: float) -> "Loss":
        kind = LOSSES.index(name)
        if kind == STUDENT_T:
            nu = degrees_of_freedom
            normaliser = math.lgamma(nu / 2) - math.lgamma((nu + 1) / 2) + math.log(nu * math.pi) / 2
            return cls(kind, nu, normaliser, 1.0)
        if kind == LABELS and outputs == 1:
            kind = YES_NO
        # The textbook delta rule descends half of the squared error; its learning rates carry over.
        return cls(kind, huber_delta, 0.0, 0.5 if kind == SQUARED else 1.0)


@routine
def score(loss: Loss, outputs: Pointer, targets: Pointer, errors: Pointer, rows: int, columns: int) -> None:
    """Add each row's error to `errors`, and replace each output with d error / d output.

    `outputs` and `targets` are stored by column, BLOCK apart, so that even one output fills whole vectors.
    """
    if loss.kind == LABELS:
        for i in range(rows):
            top = np.float64(outputs[i])
            for j in range(columns):
                top = outputs[j * BLOCK + i] if outputs[j * BLOCK + i] > top else top
            total = 0.0
            for j in range(columns):
                total += exp(outputs[j * BLOCK + i] - top)
            log_total = top + log(total)
            for j in range(columns):
                log_chance = outputs[j * BLOCK + i] - log_total
                errors[i] -= targets[j * BLOCK + i] * log_chance
                outputs[j * BLOCK + i] = exp(log_chance) - targets[j * BLOCK + i]
        return
    for j in range(columns):
        output, target = at(outputs, j * BLOCK), at(targets, j * BLOCK)
        if loss.kind == SQUARED:
            for i in range(rows):
                miss = np.float64(output[i] - target[i])
                errors[i] += miss * miss
                output[i] = 2 * miss
        elif loss.kind == HUBER:
            for i in range(rows):
                miss = np.float64(output[i] - target[i])
                capped = loss.shape if miss > loss.shape else -loss.shape if miss < -loss.shape else miss
                errors[i] += capped * (miss - capped / 2)
                output[i] = capped
        elif loss.kind == YES_NO:
            for i in range(rows):
                log_odds = np.float64(output[i])
                errors[i] += softplus(log_odds) - target[i] * log_odds
                output[i] = sigmoid(log_odds) - target[i]
        else:
            log_scale, nu = at(output, columns * BLOCK), loss.shape
            for i in range(rows):
                per_scale = exp(-np.float64(log_scale[i]))
                z = (output[i] - target[i]) * per_scale
                errors[i] += loss.constant + log_scale[i] + (nu + 1) / 2 * log(1 + z * z / nu)
                pull = (nu + 1) * z / (nu + z * z)
                output[i] = pull * per_scale
                log_scale[i] = 1 - pull * z

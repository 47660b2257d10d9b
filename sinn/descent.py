"""Gradient descent: whole epochs in one compiled call that holds no lock and allocates nothing."""

import math
from typing import Any, NamedTuple

import numpy as np

from sinn.checks import Array
from sinn.differences import nudge_weights
from sinn.layout import Workspace
from sinn.losses import Loss
from sinn.memory import kernel
from sinn.passes import total_error
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import at

OPTIMISERS = ("sgd", "momentum", "adam")
SGD, MOMENTUM, ADAM = range(len(OPTIMISERS))
SCHEDULES = ("constant", "linear", "cosine")
CONSTANT, LINEAR, COSINE = range(len(SCHEDULES))

SQUARE_MEMORY, EPSILON = 0.999, 1e-8  # Adam's beta 2 and epsilon
NEGLIGIBLE = 1e-30  # a dead neuron's averages would fade into denormal numbers, which are very slow


class Rule(NamedTuple):
    optimiser: int
    schedule: int
    learning_rate: float
    momentum: float
    weight_decay: float
    batch_size: int
    total_steps: int
    shuffle: bool
    target_error: float
    target_streak: int  # 0: compare whole epochs with the target
    backpropagate: bool


class State(NamedTuple):
    """What one call hands on to the next."""

    velocity: Array  # a running average of each weight's gradient
    square: Array  # and of its square
    order: Array  # the rows, as last shuffled
    progress: Array  # one PROGRESS record


PROGRESS = np.dtype(
    [
        ("steps", "i8"),
        ("streak", "i8"),  # batches in a row under the target error
        ("on_target", "i8"),
        ("last_error", "f8"),
        ("total_error", "f8"),
        ("random", "u8"),
    ]
)


@inlined
def shuffle(order: Array, random: Any) -> Any:
    """Fisher-Yates, driven by the top half of a 64-bit congruential generator. Returns its new state."""
    rows, half = at(order, 0), np.uint64(32)
    for i in range(1, len(order)):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = np.intp((random >> half) * np.uint64(i + 1) >> half)
        rows[i], rows[j] = rows[j], rows[i]
    return random


@inlined
def update(layers: Array, rule: Rule, work: Workspace, state: State, step: int, scale: float) -> None:
    """Move every weight against `scale` times its gradient."""
    rate, done = rule.learning_rate, step / rule.total_steps
    if rule.schedule != CONSTANT:
        rate *= 1 - done if rule.schedule == LINEAR else (1 + math.cos(math.pi * done)) / 2
    weights, gradient = at(work.weights, 0), at(work.gradient, 0)
    velocity, square = at(state.velocity, 0), at(state.square, 0)
    real = type(weights[0])
    if rule.weight_decay > 0:  # apart from the gradient, as in AdamW, and sparing the biases
        keep = real(1 - rate * rule.weight_decay)
        for index in range(1, len(layers)):
            for i in range(layers[index].weights, layers[index].biases):
                weights[i] = real(0) if abs(weights[i]) < real(NEGLIGIBLE) else weights[i] * keep

    memory = 0.0 if rule.optimiser == SGD else rule.momentum
    if rule.optimiser == ADAM:
        # Both averages start at zero; these factors undo that bias.
        unbias = math.sqrt(1 - math.pow(SQUARE_MEMORY, step + 1.0))
        rate *= (1 - memory) * unbias / (1 - math.pow(memory, step + 1.0))
        for i in range(len(work.weights)):
            slope = gradient[i] * real(scale)
            mean = real(memory) * velocity[i] + slope
            power = real(SQUARE_MEMORY) * square[i] + real(1 - SQUARE_MEMORY) * slope * slope
            velocity[i] = real(0) if abs(mean) < real(NEGLIGIBLE) else mean
            square[i] = real(0) if power < real(NEGLIGIBLE) else power
            weights[i] -= real(rate) * mean / (math.sqrt(power) + real(EPSILON * unbias))
    else:
        for i in range(len(work.weights)):
            mean = real(memory) * velocity[i] + gradient[i] * real(scale)
            velocity[i] = real(0) if abs(mean) < real(NEGLIGIBLE) else mean
            weights[i] -= real(rate) * mean


@kernel
def run_epochs(
    layers: Array,
    loss: Loss,
    rule: Rule,
    work: Workspace,
    state: State,
    x: Array,
    y: Array,
    errors: Array,
    nudge: float | None,
) -> int:
    """Fill `errors` with each epoch's mean error a row, and return how many epochs ran.

    Stops early on the target, or on an error that is not finite. With `nudge` None, numba leaves finite
    differences out of the compiled code.
    """
    progress = state.progress[0]
    for epoch in range(len(errors)):
        if rule.shuffle:
            progress.random = shuffle(state.order, progress.random)
        total, seen = 0.0, 0
        for start in range(0, len(state.order), rule.batch_size):
            rows = min(rule.batch_size, len(state.order) - start)
            batch = (state.order, start, start + rows)
            error = total_error(layers, loss, work, x, y, batch, rule.backpropagate)
            if nudge is not None:
                nudge_weights(layers, loss, work, x, y, batch, nudge)
            total += error
            seen += rows
            progress.last_error = error / rows
            if rule.target_streak:
                progress.streak = progress.streak + 1 if progress.last_error < rule.target_error else 0
                progress.on_target = progress.streak >= rule.target_streak
            else:
                progress.on_target = seen == len(state.order) and total / seen < rule.target_error
            if progress.on_target:  # before the update, so that the weights are those just measured
                break
            update(layers, rule, work, state, progress.steps, loss.gradient_scale / rows)
            progress.steps += 1
        errors[epoch], progress.total_error = total / seen, total
        if progress.on_target or not math.isfinite(total):
            return epoch + 1
    return len(errors)

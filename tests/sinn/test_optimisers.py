"""Optimisers, schedules and weight decay against their textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.sinn.networks import X, Y, linear

SCHEDULES = {
    "constant": lambda done: 1,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: np.cos(np.pi * done / 2) ** 2,
}


@pytest.mark.parametrize("batch_size", [1, 32, None])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("optimiser", ["sgd", "momentum", "adam"])
def test_updates_follow_the_textbook(optimiser, schedule, batch_size):
    size = batch_size or len(X)
    batches = [slice(start, start + size) for start in range(0, len(X), size)] * 3
    inputs, weights, mean, power = np.c_[X, np.ones(len(X))], np.full(4, 0.1), 0, 0
    for step, rows in enumerate(batches):
        rate = 0.02 * SCHEDULES[schedule](step / len(batches))
        slope = inputs[rows].T @ (inputs[rows] @ weights - Y[rows]) / len(Y[rows])
        weights[:3] *= 1 - rate * 0.3
        if optimiser == "adam":
            mean, power = 0.8 * mean + 0.2 * slope, 0.999 * power + 0.001 * slope**2
            move = mean / (1 - 0.8 ** (step + 1)) / (np.sqrt(power / (1 - 0.999 ** (step + 1))) + 1e-8)
        else:
            move = mean = slope + (0.8 * mean if optimiser == "momentum" else 0)
        weights -= rate * move

    options = {"learning_rate": 0.02, "momentum": 0.8, "weight_decay": 0.3, "shuffle": False, "epochs": 3}
    network = linear().fit(X, Y, optimiser=optimiser, schedule=schedule, batch_size=batch_size, **options)
    assert_allclose(np.append(*network.layers_[0]), weights, rtol=1e-10)
    assert network.history_.steps == len(batches)

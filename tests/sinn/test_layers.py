"""The forward pass against numpy and scipy, and the backward pass against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import sinn
from tests.sinn.networks import flat, random_network

ACTIVATIONS = {
    "identity": lambda z: z,
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, 0.01 * z),
    "softplus": lambda z: np.logaddexp(0, z),
}
# loss: (outputs, targets from a generator, the summed error of those outputs)
LOSSES = {
    "squared": (3, lambda r, n: r.normal(size=(n, 3)), lambda out, y: np.square(out - y).sum()),
    "huber": (3, lambda r, n: r.normal(size=(n, 3)), lambda out, y: special.huber(0.7, out - y).sum()),
    "binary_cross_entropy": (
        2,
        lambda r, n: r.integers(2, size=(n, 2)),
        lambda out, y: -stats.bernoulli.logpmf(y, special.expit(out)).sum(),
    ),
    "cross_entropy": (
        4,
        lambda r, n: r.integers(4, size=n),
        lambda out, y: -special.log_softmax(out, axis=1)[np.arange(len(y)), y].sum(),
    ),
    "student_t": (
        4,
        lambda r, n: r.standard_t(3, size=(n, 2)),
        lambda out, y: -stats.t.logpdf(y, 4.5, out[:, :2], np.exp(out[:, 2:])).sum(),
    ),
}


def by_numpy(network, x):
    for (weights, biases), name in zip(network.layers_, network.design.activations, strict=True):
        x = ACTIVATIONS[name](x @ weights + biases)
    return x


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_matches_numpy_from_tiny_to_huge(activation):
    network = sinn.Network([1, 1], output=activation, dtype="float64")
    network.layers_ = [([[1.0]], [0.0])]
    z = np.concatenate([np.linspace(-40, 40, 1001), [-1e300, -800, -1e-9, 1e-9, 800, 1e300]])
    assert_allclose(network.predict(z), ACTIVATIONS[activation](z), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("rows", [1, 16, 150])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_error_matches_scipy_and_gradient_matches_finite_differences(loss, activation, rows):
    outputs, targets, expected = LOSSES[loss]
    output = "identity" if "entropy" in loss else activation
    shape = {"huber_delta": 0.7, "degrees_of_freedom": 4.5}
    network = random_network([3, 9, 5, outputs], activation=activation, output=output, loss=loss, **shape)
    random = np.random.default_rng(rows)
    x, y = random.normal(size=(rows, 3)), targets(random, rows)
    assert network.total_error(x, y) == pytest.approx(expected(by_numpy(network, x), y), rel=1e-12)
    numeric = network.gradient(x, y, "finite_differences")
    assert_allclose(flat(network.gradient(x, y)), flat(numeric), rtol=1e-6, atol=1e-6)


def test_each_layer_has_its_own_activation():
    network = random_network([3, 4, 5, 2], activation=["tanh", "relu"], output="softplus")
    x = np.random.default_rng(3).normal(size=(20, 3))
    (w1, b1), (w2, b2), (w3, b3) = network.layers_
    assert_allclose(network.predict(x), np.logaddexp(0, np.maximum(np.tanh(x @ w1 + b1) @ w2 + b2, 0) @ w3 + b3))

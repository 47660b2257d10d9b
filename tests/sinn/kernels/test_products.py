"""The matrix product is right in every shape, and sums in a fixed order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sinn
from sinn.activations import ACTIVATIONS
from tests.sinn.networks import flat, random_network


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-12)])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [7, 17, 2], [33, 8, 25], [300, 128, 3], [14, 520, 270]])
@pytest.mark.parametrize("rows", [1, 5, 16, 17, 64, 142])
def test_every_shape_of_tile_against_the_chain_rule_in_numpy(sizes, rows, dtype, tolerance):
    network = random_network(sizes, dtype, activation="tanh")
    random = np.random.default_rng(2)
    x, y = random.normal(size=(rows, sizes[0])), random.normal(size=(rows, sizes[-1]))
    (w1, b1), (w2, b2) = network.layers_
    hidden = np.tanh(x @ w1 + b1)
    out = hidden @ w2 + b2
    d2 = 2 * (out - y)
    d1 = d2 @ w2.T * (1 - hidden**2)
    expected = flat([(x.T @ d1, d1.sum(0)), (hidden.T @ d2, d2.sum(0))])
    assert_allclose(network.predict(x).reshape(out.shape), out, atol=tolerance)
    assert_allclose(flat(network.gradient(x, y)), expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_rows_prediction_does_not_depend_on_its_company(activation, outputs):
    random = np.random.default_rng(4)
    x, y = random.normal(size=(203, 26)), random.normal(size=(203, outputs))
    model = sinn.Ensemble([26, 40, 7, outputs], members=9, activation=activation).fit(x, y, epochs=1)
    together = model.predict(x)
    for size in (1, 7, 65):
        apart = [model.predict(x[start : start + size]) for start in range(0, len(x), size)]
        assert_array_equal(np.concatenate(apart), together)
    assert_array_equal(model.predict(x[::-1])[::-1], together)

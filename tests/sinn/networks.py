"""Networks with known weights, and a line for them to learn."""

from itertools import pairwise

import numpy as np

import sinn

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70, 3))
Y = X @ [1.0, -2.0, 0.5] + 0.3 + RANDOM.normal(size=70) / 10


def linear(dtype="float64"):
    return sinn.Network([3, 1], initial=sinn.Constant(0.1), dtype=dtype)


def random_network(sizes, dtype="float64", **design):
    random = np.random.default_rng(1)
    network = sinn.Network(sizes, dtype=dtype, **design)
    shapes = pairwise(sizes)
    network.layers_ = [(random.normal(size=(i, o)) / i**0.5, random.normal(size=o) / 2) for i, o in shapes]
    return network


def flat(layers):
    return np.concatenate([array.ravel() for layer in layers for array in layer])

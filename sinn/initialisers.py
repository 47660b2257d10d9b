"""An initialiser draws the starting weights of one layer: a row for each input, and then a row of biases."""

import math
from dataclasses import dataclass

import numpy as np

from sinn.kernels.arrays import Array


@dataclass(frozen=True)
class Scaled:
    """Draws weights that keep signals about the same size from layer to layer, and sets the biases to 0."""

    gain: float = 1.0

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        """Return a layer's weights (inputs + 1, neurons), by He's rule before a rectifier and otherwise by Glorot's.

        The last row holds the biases, which are 0.
        """
        rectifies = activation in ("relu", "leaky_relu", "softplus")
        limit = self.gain * math.sqrt(6 / (inputs if rectifies else inputs + neurons))
        return np.vstack([random.uniform(-limit, limit, (inputs, neurons)), np.zeros(neurons)])


@dataclass(frozen=True)
class Constant:
    """Sets every weight and bias to one value."""

    value: float

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        """Return a layer's starting weights (inputs + 1, neurons), all equal. The last row holds the biases."""
        return np.full((inputs + 1, neurons), self.value)


@dataclass(frozen=True)
class Uniform:
    """Draws every weight and bias uniformly between `low` and `high`.

    With `thresholds`, each bias is negated, so that the number drawn is a level that the weighted sum must pass.
    """

    low: float = -1.0
    high: float = 1.0
    thresholds: bool = False

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        """Return a layer's starting weights (inputs + 1, neurons), drawn uniformly. The last row holds the biases."""
        rows = random.uniform(self.low, self.high, (inputs + 1, neurons))
        if self.thresholds:
            rows[-1] *= -1
        return rows


@dataclass(frozen=True)
class Normal:
    """Draws every weight and bias from a normal distribution."""

    mean: float = 0.0
    deviation: float = 1.0

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        """Return a layer's starting weights (inputs + 1, neurons), drawn normally. The last row holds the biases."""
        return random.normal(self.mean, self.deviation, (inputs + 1, neurons))


Initialiser = Scaled | Constant | Uniform | Normal
INITIALISERS = {kind.__name__: kind for kind in (Scaled, Constant, Uniform, Normal)}

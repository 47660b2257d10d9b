"""Starting weights. Each of these draws one layer: a row for each input, then a row of biases."""

import math
from dataclasses import dataclass

import numpy as np

from sinn.kernels.arrays import Array


@dataclass(frozen=True)
class Scaled:
    """Keeps signals about the same size from layer to layer (He before a rectifier, else Glorot). Biases are 0."""

    gain: float = 1.0

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        rectifies = activation in ("relu", "leaky_relu", "softplus")
        limit = self.gain * math.sqrt(6 / (inputs if rectifies else inputs + neurons))
        return np.vstack([random.uniform(-limit, limit, (inputs, neurons)), np.zeros(neurons)])


@dataclass(frozen=True)
class Constant:
    value: float

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        return np.full((inputs + 1, neurons), self.value)


@dataclass(frozen=True)
class Uniform:
    """With `thresholds`, each bias is minus its draw: a level that the weighted sum must pass."""

    low: float = -1.0
    high: float = 1.0
    thresholds: bool = False

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        rows = random.uniform(self.low, self.high, (inputs + 1, neurons))
        if self.thresholds:
            rows[-1] *= -1
        return rows


@dataclass(frozen=True)
class Normal:
    mean: float = 0.0
    deviation: float = 1.0

    def draw(self, random: np.random.Generator, inputs: int, neurons: int, activation: str) -> Array:
        return random.normal(self.mean, self.deviation, (inputs + 1, neurons))


Initialiser = Scaled | Constant | Uniform | Normal
INITIALISERS = {kind.__name__: kind for kind in (Scaled, Constant, Uniform, Normal)}

"""Where each number lives. A network's weights are one flat array, and so are its neurons' values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sinn.activations import ACTIVATIONS
from sinn.checks import Array
from sinn.memory import CACHE_LINE, aligned_zeros
from sinn.tile import VECTOR_BYTES

BLOCK = 64  # rows that go through the network together: few enough that their values stay in the cache
Layer = tuple[Array, Array]  # weights (inputs, neurons) and biases (neurons,)

# `weights`, `biases`, `values` and `flipped` are offsets into flat arrays; `stride` is `size` with its padding.
_FIELDS = ("size", "stride", "activation", "weights", "biases", "values", "flipped")


class Workspace(NamedTuple):
    """Everything that training one network writes to, allocated once so that the compiled loops need not."""

    weights: Array
    gradient: Array  # laid out like the weights
    values: Array  # (BLOCK, stride) for each layer
    deltas: Array  # d error / d weighted sum, laid out like the values
    flipped: Array  # each layer's weights, transposed
    columns: Array  # two blocks stored by column, each (widest layer, BLOCK)
    constants: Array  # a row of zeros, then a one
    errors: Array  # (BLOCK,) float64


class Layout:
    """`layers` is the table that the compiled loops read. Its first entry is the inputs."""

    def __init__(self, sizes: Sequence[int], activations: Sequence[str], dtype: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        kinds = [ACTIVATIONS.index(name) for name in ("identity", *activations)]
        records = []
        weights = values = flipped = inputs = input_stride = 0
        for size, kind in zip(sizes, kinds, strict=True):
            stride = self._padded(size)
            records.append((size, stride, kind, weights, weights + inputs * stride, values, flipped))
            weights += (inputs + 1) * stride if inputs else 0
            values += BLOCK * stride
            flipped += size * input_stride
            inputs, input_stride = size, stride
        self.layers = np.array(records, [(name, np.intp) for name in _FIELDS])
        self.weight_count, self.value_count, self._flipped_count = weights, values, flipped

    def _padded(self, size: int) -> int:
        lanes = VECTOR_BYTES // self.dtype.itemsize
        stride = -(-size // lanes) * lanes
        # Rows a large power of two apart compete for the same few places in the cache.
        crowded = stride * self.dtype.itemsize % 512 == 0
        return stride + CACHE_LINE // self.dtype.itemsize if crowded else stride

    def unpack(self, flat: Array) -> list[Layer]:
        """Views of each layer's weights and biases, without the padding."""
        views = []
        for inputs, layer in zip(self.layers["size"], self.layers[1:], strict=False):
            rows = flat[layer["weights"] : layer["biases"] + layer["stride"]].reshape(inputs + 1, -1)
            views.append((rows[:-1, : layer["size"]], rows[-1, : layer["size"]]))
        return views

    def pack(self, layers: Sequence[Layer]) -> Array:
        flat = np.zeros(self.weight_count, self.dtype)
        wanted = [(weights.shape, biases.shape) for weights, biases in self.unpack(flat)]
        given = [(weights.shape, biases.shape) for weights, biases in layers]
        if given != wanted:
            raise ValueError(f"weights and biases must have shapes {wanted}, not {given}")
        for (weights, biases), layer in zip(self.unpack(flat), layers, strict=True):
            weights[:], biases[:] = layer
        return flat

    def stack(self, members: Sequence[Array]) -> Array:
        """A copy of several networks' flat weights: (members, weights)."""
        out = aligned_zeros(len(members) * self.weight_count, self.dtype).reshape(len(members), -1)
        return np.stack(members, out=out)

    def workspace(self, weights: Array) -> Workspace:
        """Room to train a copy of `weights`."""
        widest = max(BLOCK, int(self.layers["stride"].max()))
        sizes = [self.weight_count] * 2 + [self.value_count] * 2
        sizes += [self._flipped_count, 2 * widest * BLOCK, widest + 1]
        work = Workspace._make([*(aligned_zeros(size, self.dtype) for size in sizes), np.zeros(BLOCK)])
        work.weights[:] = weights
        work.constants[-1] = 1
        return work

"""Where each number lives. A network's weights are one flat array, and so are its neurons' values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sinn.kernels.arrays import CACHE_LINE, Array, aligned_zeros
from sinn.kernels.decorators import inlined, macro
from sinn.kernels.matrix import MatrixView
from sinn.kernels.tile import VECTOR_BYTES
from sinnbot_runtime.pointers import at

BLOCK = 64  # rows that go through the network together: few enough that their values stay in the cache
LayerWeights = tuple[Array, Array]  # weights (inputs, neurons) and biases (neurons,)

# `weights`, `biases`, `values` and `transposed` are offsets into flat arrays; `stride` is `size` with its padding.
_FIELDS = ("inputs", "size", "stride", "activation", "weights", "biases", "values", "transposed")


class Workspace(NamedTuple):
    """Everything that training one network writes to, allocated once so that the compiled loops need not."""

    weights: Array
    gradient: Array  # laid out like the weights
    values: Array  # (BLOCK, stride) for each layer
    deltas: Array  # d error / d weighted sum, laid out like the values
    transposed: Array  # each layer's weights, transposed
    columns: Array  # two blocks stored by column, each (widest layer, BLOCK)
    errors: Array  # (BLOCK,) float64


class MemoryLayout:
    """`layers` is the table that the compiled loops read. Its first entry is the inputs, with no activation."""

    def __init__(self, sizes: Sequence[int], activations: Sequence[int], dtype: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        records = []
        weights = values = transposed = inputs = input_stride = 0
        for size, activation in zip(sizes, [0, *activations], strict=True):
            stride = self._padded(size)
            records.append((inputs, size, stride, activation, weights, weights + inputs * stride, values, transposed))
            weights += (inputs + 1) * stride if inputs else 0
            values += BLOCK * stride
            transposed += size * input_stride
            inputs, input_stride = size, stride
        self.layers = np.array(records, [(name, np.intp) for name in _FIELDS])
        self.weight_count, self.value_count, self._transposed_count = weights, values, transposed

    def _padded(self, size: int) -> int:
        lanes = VECTOR_BYTES // self.dtype.itemsize
        stride = -(-size // lanes) * lanes
        # Rows a large power of two apart compete for the same few places in the cache.
        crowded = stride * self.dtype.itemsize % 512 == 0
        return stride + CACHE_LINE // self.dtype.itemsize if crowded else stride

    def unpack(self, flat: Array) -> list[LayerWeights]:
        """Views of each layer's weights and biases, without the padding."""
        views = []
        for layer in self.layers[1:]:
            rows = flat[layer["weights"] : layer["biases"] + layer["stride"]].reshape(layer["inputs"] + 1, -1)
            views.append((rows[:-1, : layer["size"]], rows[-1, : layer["size"]]))
        return views

    def pack(self, layers: Sequence[LayerWeights]) -> Array:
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
        sizes += [self._transposed_count, 2 * widest * BLOCK]
        work = Workspace._make([*(aligned_zeros(size, self.dtype) for size in sizes), np.zeros(BLOCK)])
        work.weights[:] = weights
        return work


@inlined
def weights_of(layer: Any, flat: Array) -> tuple[MatrixView, MatrixView]:
    """A layer's part of the weights or of their gradient: its weights, and its row of biases, which repeats."""
    weights = MatrixView(at(flat, layer.weights), layer.inputs, layer.size, layer.stride, 1)
    return weights, MatrixView(at(flat, layer.biases), 1, layer.size, 0, 1)


@inlined
def block_of(layer: Any, flat: Array, rows: int) -> MatrixView:
    """A layer's part of the values or of the deltas: (rows, neurons)."""
    return MatrixView(at(flat, layer.values), rows, layer.size, layer.stride, 1)


@macro
def column_blocks(work: Workspace, height: int, rows: int, left: int, right: int) -> tuple[MatrixView, MatrixView]:
    """Two spare matrices, (rows, left) and (rows, right), stored in columns with room for `height` rows.

    Stored that way, even a single column fills whole vectors.
    """
    first, second = at(work.columns, 0), at(work.columns, len(work.columns) // 2)
    return MatrixView(first, rows, left, 1, height), MatrixView(second, rows, right, 1, height)


@inlined
def rows_of(array: Array, start: int, rows: int) -> MatrixView:
    """`array[start : start + rows]`, of a contiguous table."""
    columns = array.shape[1]
    return MatrixView(at(array, start * columns), rows, columns, columns, 1)

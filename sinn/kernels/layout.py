"""A network's weights are one flat array, and so are its neurons' values. This module finds each layer's part."""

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
    """The positions of each layer's weights and values in a network's flat arrays.

    `layers` is the table of sizes and offsets that the compiled loops read. Its first entry stands for the inputs.
    """

    def __init__(self, sizes: Sequence[int], activations: Sequence[int], dtype: str) -> None:
        """Work out each layer's offsets. `activations` has an index into ACTIVATIONS for each layer
        after the inputs.
        """
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        records = []
        weights = values = transposed = inputs = input_stride = 0
        for size, activation in zip(sizes, [0, *activations], strict=True):
            stride = self._padded(size)
            records.append((inputs, size, stride, activation, weights, weights + inputs * stride, values, transposed))
            weights += (inputs + 1) * stride if inputs else 0
            values += BLOCK * stride
            transposed += size * input_stride
            inputs = size
            input_stride = stride
        self.layers = np.array(records, [(name, np.intp) for name in _FIELDS])
        self.weight_count = weights
        self.value_count = values
        self._transposed_count = transposed

    def _padded(self, size: int) -> int:
        """Return the length in memory of a row of `size` numbers, rounded up to whole SIMD vectors."""
        lanes = VECTOR_BYTES // self.dtype.itemsize
        stride = -(-size // lanes) * lanes
        # Rows a large power of two apart compete for the same few places in the cache.
        crowded = stride * self.dtype.itemsize % 512 == 0
        return stride + CACHE_LINE // self.dtype.itemsize if crowded else stride

    def unpack(self, flat: Array) -> list[LayerWeights]:
        """Return views of each layer's (weights, biases) in a flat array of weights or gradients, without padding."""
        views = []
        for layer in self.layers[1:]:
            rows = flat[layer["weights"] : layer["biases"] + layer["stride"]].reshape(layer["inputs"] + 1, -1)
            views.append((rows[:-1, : layer["size"]], rows[-1, : layer["size"]]))
        return views

    def pack(self, layers: Sequence[LayerWeights]) -> Array:
        """Copy each layer's (weights, biases) into a new flat, padded array. Raises ValueError for a wrong shape."""
        flat = np.zeros(self.weight_count, self.dtype)
        wanted = [(weights.shape, biases.shape) for weights, biases in self.unpack(flat)]
        given = [(weights.shape, biases.shape) for weights, biases in layers]
        if given != wanted:
            raise ValueError(f"weights and biases must have shapes {wanted}, not {given}")
        for (weights, biases), layer in zip(self.unpack(flat), layers, strict=True):
            weights[:], biases[:] = layer
        return flat

    def stack(self, members: Sequence[Array]) -> Array:
        """Copy several networks' flat weights into one aligned array (members, weights)."""
        out = aligned_zeros(len(members) * self.weight_count, self.dtype).reshape(len(members), -1)
        return np.stack(members, out=out)

    def workspace(self, weights: Array) -> Workspace:
        """Allocate all the memory that training one network needs, and copy its flat `weights` in."""
        widest = max(BLOCK, int(self.layers["stride"].max()))
        work = Workspace(
            weights=aligned_zeros(self.weight_count, self.dtype),
            gradient=aligned_zeros(self.weight_count, self.dtype),
            values=aligned_zeros(self.value_count, self.dtype),
            deltas=aligned_zeros(self.value_count, self.dtype),
            transposed=aligned_zeros(self._transposed_count, self.dtype),
            columns=aligned_zeros(2 * widest * BLOCK, self.dtype),
            errors=np.zeros(BLOCK),
        )
        work.weights[:] = weights
        return work


@inlined
def weights_of(layer: Any, flat: Array) -> tuple[MatrixView, MatrixView]:
    """Return views of one layer's weights (inputs, neurons) and biases, in a flat array of weights or gradients.

    The view of the biases has a row step of 0, so that the same biases are added to every row of a batch.
    """
    weights = MatrixView(at(flat, layer.weights), layer.inputs, layer.size, layer.stride, 1)
    return weights, MatrixView(at(flat, layer.biases), 1, layer.size, 0, 1)


@inlined
def block_of(layer: Any, flat: Array, rows: int) -> MatrixView:
    """Return a view (rows, neurons) of one layer's part of the flat array of neuron values, or of deltas."""
    return MatrixView(at(flat, layer.values), rows, layer.size, layer.stride, 1)


@macro
def column_blocks(work: Workspace, height: int, rows: int, left: int, right: int) -> tuple[MatrixView, MatrixView]:
    """Return two scratch matrices, (rows, left) and (rows, right), stored by column with room for `height` rows.

    Stored by column, even a matrix with a single column fills whole SIMD vectors.
    """
    first = at(work.columns, 0)
    second = at(work.columns, len(work.columns) // 2)
    return MatrixView(first, rows, left, 1, height), MatrixView(second, rows, right, 1, height)


@inlined
def rows_of(array: Array, start: int, rows: int) -> MatrixView:
    """Return `array[start : start + rows]` as a `MatrixView`. The array must be two-dimensional and C-contiguous."""
    columns = array.shape[1]
    return MatrixView(at(array, start * columns), rows, columns, columns, 1)

"""The forward pass and the backward pass. Training and prediction run the same compiled code."""

from sinn.activations import activate, apply_slope
from sinn.checks import Array
from sinn.layout import BLOCK, Workspace
from sinn.losses import Loss, score
from sinn.matrix import product, transpose
from sinn.memory import CACHE_LINE, ONE, ZERO, kernel
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import Pointer, at, copy, prefetch

Batch = tuple[Array, int, int]  # row numbers, and where in them this batch begins and ends

LOOK_AHEAD = 16  # rows: shuffled rows come from slow memory, so each is asked for this far in advance
FEW_ROWS = 16  # up to here, transposing a batch's deltas is cheaper than transposing the weights


@inlined
def forward(layers: Array, weights: Pointer, values: Pointer, x: Pointer, stride: int, rows: int) -> None:
    """Layer by layer: values = activation(biases + values below @ weights)."""
    below = (x, stride, ONE)
    for index in range(1, len(layers)):
        layer = layers[index]
        out = at(values, layer.values)
        biases, matrix = (at(weights, layer.biases), ZERO), (at(weights, layer.weights), layer.stride)
        product((out, layer.stride), biases, below, matrix, rows, layers[index - 1].size, layer.size)
        activate(layer.activation, out, rows * layer.stride)
        below = (out, layer.stride, ONE)


@inlined
def backward(layers: Array, work: Workspace, rows: int, few: bool, first_block: bool) -> None:
    """From the outputs' deltas down, add this block's share to the gradient. This is the chain rule."""
    zeros, ones = (at(work.constants, 0), ZERO), (at(work.constants, len(work.constants) - 1), ZERO, ZERO)
    for index in range(len(layers) - 1, 0, -1):
        layer, below = layers[index], layers[index - 1]
        deltas = (at(work.deltas, layer.values), layer.stride)
        apply_slope(layer.activation, at(work.values, layer.values), deltas[0], rows * layer.stride)

        # weight gradient += values below.T @ deltas; a bias is the weight of an input that is always 1
        inputs = (at(work.values, below.values), ONE, below.stride)
        total = (at(work.gradient, layer.weights), layer.stride)
        product(total, zeros if first_block else total, inputs, deltas, below.size, rows, layer.size)
        total = (at(work.gradient, layer.biases), layer.stride)
        product(total, zeros if first_block else total, ones, deltas, ONE, rows, layer.size)
        if index == 1:
            break

        # deltas below = deltas @ weights.T, or for a few rows (weights @ deltas.T).T
        weights, out = at(work.weights, layer.weights), (at(work.deltas, below.values), below.stride)
        if few:
            right = (at(work.columns, 0), ZERO + FEW_ROWS)
            result = (at(work.columns, len(work.columns) // 2), ZERO + FEW_ROWS)
            transpose(right, deltas, rows, layer.size)
            product(result, zeros, (weights, layer.stride, ONE), right, below.size, layer.size, rows)
            transpose(out, result, below.size, rows)
        else:
            flipped = (at(work.flipped, layer.flipped), below.stride)
            if first_block:
                transpose(flipped, (weights, layer.stride), below.size, layer.size)
            product(out, zeros, (deltas[0], layer.stride, ONE), flipped, rows, layer.size, below.size)


@kernel
def total_error(
    layers: Array, loss: Loss, work: Workspace, x: Array, y: Array, batch: Batch, backpropagate: bool
) -> float:
    """The error summed over the batch. If asked, leaves its gradient in `work.gradient`."""
    inputs, last, stride = x.shape[1], layers[len(layers) - 1], layers[0].stride
    row_numbers, begin, end = batch
    order, values, errors = at(row_numbers, 0), at(work.values, 0), at(work.errors, 0)
    outputs, targets = (at(work.columns, 0), ZERO + BLOCK), at(work.columns, len(work.columns) // 2)
    total = 0.0
    for start in range(begin, end, BLOCK):
        rows = min(BLOCK, end - start)
        for i in range(rows):
            if start + i + LOOK_AHEAD < len(row_numbers):
                soon = order[start + i + LOOK_AHEAD]
                ahead = 0
                while ahead < inputs:
                    prefetch(at(x, soon * inputs + ahead))
                    ahead += CACHE_LINE // x.itemsize
                prefetch(at(x, soon * inputs + inputs - 1))
                prefetch(at(y, soon * y.shape[1]))
            copy(at(x, order[start + i] * inputs), at(values, i * stride), inputs)
            errors[i] = 0.0
        for j in range(y.shape[1]):
            for i in range(rows):
                targets[j * BLOCK + i] = at(y, j)[order[start + i] * y.shape[1]]

        forward(layers, at(work.weights, 0), values, values, stride, rows)
        transpose(outputs, (at(values, last.values), last.stride), rows, last.size)
        score(loss, outputs[0], targets, errors, rows, y.shape[1])
        for i in range(rows):
            total += errors[i]
        if backpropagate:
            transpose((at(work.deltas, last.values), last.stride), outputs, last.size, rows)
            backward(layers, work, rows, end - begin <= FEW_ROWS, start == begin)
    return total


@kernel
def predict_rows(layers: Array, members: Array, values: Array, x: Array, out: Array, begin: int, end: int) -> None:
    """For these rows of x, write each member's last layer to `out` (members, rows, outputs)."""
    last = layers[len(layers) - 1]
    for start in range(begin, end, BLOCK):
        rows, inputs = min(BLOCK, end - start), at(x, start * x.shape[1])
        for member in range(len(members)):
            forward(layers, at(members, member * members.shape[1]), at(values, 0), inputs, x.shape[1], rows)
            source, target = at(values, last.values), at(out, (member * len(x) + start) * last.size)
            for j in range(last.size):
                for i in range(rows):
                    target[i * last.size + j] = source[i * last.stride + j]


@kernel
def average(members: Array, out: Array) -> None:
    """Turn zeros into the members' mean. numpy sums in an order that depends on the number of rows."""
    total = at(out, 0)
    for member in range(len(members)):
        values = at(members, member * out.size)
        for i in range(out.size):
            total[i] += values[i]
    for i in range(out.size):
        total[i] /= len(members)

"""This module has the forward pass through dense layers, which training and prediction share, and the backward pass.

Each row of a matrix is one example. In a layer, with E for the error:

    x      (rows, inputs)      the values of the layer below
    w, b   (inputs, neurons)   the weights, and a row of biases
    a      (rows, neurons)     the layer's values: its activation of the weighted sums z = x @ w + b
    delta  (rows, neurons)     dE/dz

All of these are views of memory that was set aside beforehand, so a function's first argument takes its result.
"""

from sinn.activations import activate, apply_slope
from sinn.kernels.arrays import Array
from sinn.kernels.decorators import inlined, kernel, macro
from sinn.kernels.layout import BLOCK, Workspace, block_of, rows_of, weights_of
from sinn.kernels.matrix import MatrixView, assign
from sinn.kernels.products import multiply, multiply_add, multiply_by_transpose, sum_rows


@inlined
def forward(layers: Array, weights: Array, values: Array, x: MatrixView) -> MatrixView:
    """Run the inputs x (rows, inputs) through every layer, and return the network's outputs (rows, outputs).

    Every layer's values are left in `values`, where the backward pass reads them.
    """
    for index in range(1, len(layers)):  # layer 0 is the inputs
        layer = layers[index]
        w, b = weights_of(layer, weights)
        a = block_of(layer, values, x.rows)

        multiply_add(a, x, w, b)  # z = x @ w + b
        activate(layer.activation, a)  # a = f(z)
        x = a
    return x


@macro
def backward(layers: Array, work: Workspace, slopes: MatrixView, add: bool) -> None:
    """Backpropagate `slopes`, which is dE/da of the last layer, and put every dE/dw and dE/db in `work.gradient`.

    `forward` must have just run on the same rows. A large batch comes a block of rows at a time. `add` is True for
    every block but the first, and then the result is added to the gradient instead of replacing it.
    """
    rows = slopes.rows
    delta = block_of(layers[-1], work.deltas, rows)
    assign(delta, slopes)
    for index in range(len(layers) - 1, 0, -1):
        layer = layers[index]
        below = layers[index - 1]
        x = block_of(below, work.values, rows)
        a = block_of(layer, work.values, rows)
        w, _ = weights_of(layer, work.weights)
        dw, db = weights_of(layer, work.gradient)

        apply_slope(layer.activation, a, delta)  # delta = dE/da * f'(z)
        multiply(dw, x.T, delta, add)  # dE/dw = x.T @ delta
        sum_rows(db, delta, add)  # dE/db = the sum of delta's rows
        if index > 1:
            dx = block_of(below, work.deltas, rows)
            multiply_by_transpose(dx, delta, w, layer, work, add)  # dE/dx = delta @ w.T
            delta = dx  # this layer's x is the a of the one below


@kernel
def predict_rows(layers: Array, members: Array, values: Array, x: Array, out: Array, begin: int, end: int) -> None:
    """Run the rows `x[begin:end]` through each network of an ensemble, and write to `out` (members, rows, outputs).

    `members` holds one network's flat weights in each row. `values` is scratch space for the neurons' values.
    """
    for start in range(begin, end, BLOCK):
        rows = min(BLOCK, end - start)
        inputs = rows_of(x, start, rows)
        for member in range(len(members)):
            outputs = forward(layers, members[member], values, inputs)
            assign(rows_of(out[member], start, rows), outputs)

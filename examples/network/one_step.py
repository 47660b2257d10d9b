"""One step of training in plain numpy, with the calculus beside it. `sinn` takes the same step, compiled.

The network has 3 inputs, 4 tanh neurons and 1 linear output. Each row of a matrix is one example.
"""

import numpy as np

random = np.random.default_rng(0)
x, y = random.normal(size=(8, 3)), random.normal(size=(8, 1))  # inputs, and the outputs that we want
w1, b1 = random.normal(size=(3, 4)), random.normal(size=4)  # the hidden layer's weights and biases
w2, b2 = random.normal(size=(4, 1)), random.normal(size=1)  # the output layer's
rate = 0.1


def forward(w1, b1, w2, b2):
    """Each neuron takes a weighted sum z of the layer below, and its value is a = f(z)."""
    a1 = np.tanh(x @ w1 + b1)  # (8, 4)
    a2 = a1 @ w2 + b2  # (8, 1): here f(z) = z
    error = np.mean((a2 - y) ** 2) / 2  # E; the half cancels when the square is differentiated
    return a1, a2, error


a1, a2, error_before = forward(w1, b1, w2, b2)

# Backward: the chain rule, from the error down. A layer's delta is dE/dz.
delta2 = (a2 - y) / len(x)  # dE/da2, and da2/dz2 = 1
dw2 = a1.T @ delta2  # dz2/dw2 = a1, and the product sums over the examples
db2 = delta2.sum(axis=0)  # dz2/db2 = 1

da1 = delta2 @ w2.T  # dz2/da1 = w2: a neuron's slope comes back along the weights that leave it
delta1 = da1 * (1 - a1**2)  # da1/dz1 = 1 - tanh(z1)²
dw1 = x.T @ delta1  # dz1/dw1 = x
db1 = delta1.sum(axis=0)  # dz1/db1 = 1

# Gradient descent: move every weight a little against its slope.
new_w1, new_b1 = w1 - rate * dw1, b1 - rate * db1
new_w2, new_b2 = w2 - rate * dw2, b2 - rate * db2

_, _, error_after = forward(new_w1, new_b1, new_w2, new_b2)
print(f"The error went from {error_before:.4f} to {error_after:.4f}.")

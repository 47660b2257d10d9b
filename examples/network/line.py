"""One neuron is a straight line: its weight is the slope and its bias the intercept."""

import numpy as np

import sinn

x = np.arange(1.0, 5.0)
network = sinn.Network([1, 1]).fit(x, 2.5 * x - 1.5, epochs=2000, optimiser="momentum")
[(weights, biases)] = network.layers_
print(f"y = {weights[0, 0]:.4f} x {biases[0]:+.4f}")

triple = sinn.Network([1, 1], initial=sinn.Normal(1, 0.5))
triple.fit(x, 3 * x, epochs=10_000, optimiser="sgd", learning_rate=0.05, target_error=1e-4)
print(f"y = 3x, summed squared error on 5..8: {triple.total_error(x + 4, 3 * (x + 4)):.4f}")

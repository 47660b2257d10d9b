"""The next of the counting numbers, from the four before it."""

import sinn

x, y = sinn.windows(range(1, 13), 4)  # 1 2 3 4 -> 5, and so on up to 12
network = sinn.Network([4, 1], initial=sinn.Constant(0.1))
network.fit(x[:4], y[:4], epochs=10_000, optimiser="sgd", target_error=1e-4)
print("9..12 predicted as", *(f"{value:.2f}" for value in network.predict(x[4:])))
print(f"summed squared error: {network.total_error(x[4:], y[4:]):.4f}")

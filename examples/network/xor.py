"""XOR, which no single layer can learn: first by the textbook recipe, then with Adam."""

from statistics import median

import sinn

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR = [0, 1, 1, 0]
# One example at a time, until four in a row have a squared error under 0.005, for at most 50,000 steps.
ONE_BY_ONE = {"epochs": 12_500, "batch_size": 1, "shuffle": False, "target_error": 0.005, "target_streak": 4}


def textbook(seed, rate=0.2):
    start = sinn.Uniform(0, 2, thresholds=True)
    network = sinn.Network([2, 2, 1], activation="sigmoid", output="sigmoid", initial=start, seed=seed)
    return network.fit(X, XOR, optimiser="sgd", learning_rate=rate, **ONE_BY_ONE)


def with_adam(seed):
    return sinn.Network([2, 4, 1], activation="tanh", seed=seed).fit(X, XOR, learning_rate=0.05, **ONE_BY_ONE)


def report(title, networks):
    steps = [network.history_.steps for network in networks if network.history_.converged]
    print(f"{title}: {len(steps)} of {len(networks)} seeds, median {median(steps):,.0f} steps, most {max(steps):,}")


if __name__ == "__main__":
    report("2-2-1 sigmoid, plain descent", [textbook(seed) for seed in range(40)])
    report("2-4-1 tanh, Adam", [with_adam(seed) for seed in range(100)])

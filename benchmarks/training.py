"""Time `sinn` beside scikit-learn, PyTorch and JAX, on the same work in the same run.

    python benchmarks/training.py [--quick] [--only TEXT]

Every side trains eight ReLU networks with Adam on squared error in float32, shuffling included, from the
same kind of starting weights (scikit-learn has only its own). Compilation is not timed. Prints Markdown.
"""

import argparse
import functools
import itertools
import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

# These would tie the peers' BLAS to another processor's kernels, and are read when numpy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import sinn
from sinnbot_runtime.threads import thread_count

MEMBERS, RATE, CORES = 8, 0.001, thread_count(None)


class Work(NamedTuple):
    hidden: tuple[int, ...]
    batch: int
    rows: int
    epochs: int
    repeats: int = 2

    @property
    def sizes(self):
        return [32, *self.hidden, 1]

    def __str__(self):
        return f"{'-'.join(map(str, self.sizes))}, batch {self.batch:,}"


HEADLINE = Work((32, 16), 256, 102_400, 3, repeats=5)
OTHERS = [
    Work((8,), 256, 102_400, 1),
    Work((64, 64), 256, 51_200, 1),
    Work((256, 256), 256, 10_240, 1),
    Work((512, 512), 1024, 4096, 1),
    Work((32, 16), 1, 1024, 1),
    Work((32, 16), 8, 8192, 1),
    Work((32, 16), 32, 25_600, 1),
    Work((32, 16), 1024, 102_400, 1),
]


def problem(rows):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, 32), np.float32)
    return x, np.tanh(x[:, 0] + x[:, 1]) + x[:, 2] * x[:, 3] / 2 + random.standard_normal(rows, np.float32) / 2


def starting_layers(sizes, member):
    random = np.random.default_rng([0, member])
    activations = ["relu"] * (len(sizes) - 2) + ["identity"]
    shapes = zip(sizes, sizes[1:], activations, strict=False)
    drawn = [sinn.Scaled().draw(random, *shape).astype(np.float32) for shape in shapes]
    return [(rows[:-1], rows[-1:]) for rows in drawn]


def stacked(members):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *members)


def one_per_thread(task):
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(task, range(MEMBERS)))


# Each side trains, and returns a function from x to the ensemble's mean prediction.


def with_sinn(work, x, y):
    ensemble = sinn.Ensemble(work.sizes, members=MEMBERS)
    return ensemble.fit(x, y, epochs=work.epochs, batch_size=work.batch, learning_rate=RATE).predict


def with_sklearn(work, x, y):
    options = {"alpha": 0, "batch_size": work.batch, "learning_rate_init": RATE, "max_iter": work.epochs}
    # Narrow layers hold the interpreter lock, so threads over members would only queue for it.
    with threadpool_limits(CORES if max(work.hidden) > 64 else 1):
        models = [
            MLPRegressor(hidden_layer_sizes=work.hidden, random_state=seed, **options).fit(x, y)
            for seed in range(MEMBERS)
        ]
    return lambda x: np.mean([model.predict(x) for model in models], axis=0)


def with_torch(work, x, y):
    start = stacked([starting_layers(work.sizes, member) for member in range(MEMBERS)])
    layers = [[torch.tensor(array, requires_grad=True) for array in layer] for layer in start]

    def forward(values):
        for weights, biases in layers[:-1]:
            values = torch.baddbmm(biases, values, weights).relu_()
        return torch.baddbmm(layers[-1][1], values, layers[-1][0])[..., 0]

    torch.manual_seed(0)
    adam = torch.optim.Adam(itertools.chain(*layers), lr=RATE, fused=True)
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    for _ in range(work.epochs):
        for rows in torch.stack([torch.randperm(len(x)) for _ in range(MEMBERS)]).split(work.batch, dim=1):
            adam.zero_grad()
            inputs = x.index_select(0, rows.flatten()).view(MEMBERS, -1, x.shape[1])
            (torch.nn.functional.mse_loss(forward(inputs), y[rows]) * MEMBERS).backward()
            adam.step()

    @torch.inference_mode()
    def predict(x):
        blocks = torch.from_numpy(x).split(2048)  # small enough to stay in the cache
        return torch.cat([forward(block.expand(MEMBERS, -1, -1)).mean(0) for block in blocks]).numpy()

    return predict


def jax_forward(layers, values):
    for weights, biases in layers[:-1]:
        values = jax.nn.relu(values @ weights + biases)
    return (values @ layers[-1][0] + layers[-1][1])[:, 0]


def jax_train(layers, batches, x, y):
    def step(state, rows):
        layers, mean, power, t = state
        slopes = jax.grad(lambda layers: jnp.mean((jax_forward(layers, x[rows]) - y[rows]) ** 2))(layers)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
        power = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, power, slopes)
        rate = RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        layers = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, mean, power)
        return (layers, mean, power, t + 1), None

    zeros = jax.tree.map(jnp.zeros_like, layers)
    return jax.lax.scan(step, (layers, zeros, zeros, 1.0), batches)[0][0]


jax_train_one = jax.jit(jax_train)
jax_train_all = jax.jit(jax.vmap(jax_train, (0, 0, None, None)))
jax_mean_of_list = jax.jit(lambda members, x: sum(jax_forward(layers, x) for layers in members) / MEMBERS)
jax_mean_of_stack = jax.jit(lambda members, x: jax.vmap(jax_forward, (0, None))(members, x).mean(0))


def shuffled_batches(work, member):
    """numpy shuffles many times faster than JAX does on a CPU."""
    random = np.random.default_rng(member)
    epochs = [random.permutation(work.rows).astype(np.int32) for _ in range(work.epochs)]
    return np.reshape(epochs, (-1, work.batch))


def with_jax_vmap(work, x, y):
    start = stacked([starting_layers(work.sizes, member) for member in range(MEMBERS)])
    batches = np.stack(one_per_thread(functools.partial(shuffled_batches, work)))
    members = jax.block_until_ready(jax_train_all(start, batches, x, y))
    return lambda x: np.asarray(jax_mean_of_stack(members, x))


def with_jax_threads(work, x, y):
    x, y = jnp.asarray(x), jnp.asarray(y)

    def train(member):
        start, batches = starting_layers(work.sizes, member), shuffled_batches(work, member)
        return jax.block_until_ready(jax_train_one(start, batches, x, y))

    members = one_per_thread(train)
    return lambda x: np.asarray(jax_mean_of_list(members, x))


SIDES = {
    "sinn": with_sinn,
    "scikit-learn": with_sklearn,
    "PyTorch": with_torch,
    "JAX, vmap": with_jax_vmap,
    "JAX, threads": with_jax_threads,
}


def race(tasks, repeats, calls=1):
    """Each task's result and best time. They take turns, so that a busy spell hurts them alike."""
    results = {name: task() for name, task in tasks.items()}  # compiles and warms
    best = dict.fromkeys(tasks, np.inf)
    for _, (name, task) in itertools.product(range(repeats), tasks.items()):
        began = time.perf_counter()
        for _ in range(calls):
            task()
        best[name] = min(best[name], (time.perf_counter() - began) / calls)
    return results, best


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(title):
    print(f"\n{title}\n")
    print_row("Work", *SIDES, "sinn / best peer")
    print_row(*["---"] * (len(SIDES) + 2))


def print_race(label, samples, seconds, notes):
    cells = [f"{samples / seconds[name] / 1e6:.3g}{notes.get(name, '')}" for name in SIDES]
    best_peer = min(seconds[name] for name in SIDES if name != "sinn")
    print_row(label, *cells, f"**{best_peer / seconds['sinn']:.2f}×**")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a tiny run, only to see that it works")
    parser.add_argument("--only", default="", help="train only work whose label has this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    torch.set_num_threads(CORES)
    works = [HEADLINE._replace(rows=2048, repeats=1)] if options.quick else [HEADLINE, *OTHERS]

    print_header(f"Training {MEMBERS} networks on {CORES} cores: million samples a second (final loss)")
    trained = {}
    for work in (work for work in works if options.only in str(work)):
        x, y = problem(work.rows)
        tasks = {name: functools.partial(side, work, x, y) for name, side in SIDES.items()}
        predictors, seconds = race(tasks, work.repeats)
        losses = {name: f" ({np.mean((predict(x) - y) ** 2):.3f})" for name, predict in predictors.items()}
        print_race(str(work), MEMBERS * work.rows * work.epochs, seconds, losses)
        if work.batch == HEADLINE.batch:
            trained[work] = predictors

    print_header("Predicting the ensemble's mean: million rows a second")
    for work, predictors in trained.items():
        for rows in (1, 256, work.rows):
            x, _ = problem(rows)
            tasks = {name: functools.partial(predict, x) for name, predict in predictors.items()}
            _, seconds = race(tasks, work.repeats, calls=1 if rows > 256 or options.quick else 30)
            print_race(f"{'-'.join(map(str, work.sizes))}, {rows:,} at once", rows, seconds, {})


if __name__ == "__main__":
    main()

"""`Network` and `Ensemble` are the library's interface.

`Design` lists the keywords that build them, and `Training` lists the keywords of `fit`.
"""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sinn import display, storage
from sinn.design import Design
from sinn.gradients import GRADIENTS, finite_differences, nudge_for, total_error
from sinn.initialisers import INITIALISERS
from sinn.kernels.arrays import Array, aligned_zeros
from sinn.kernels.averages import mean_of
from sinn.kernels.batches import Batch
from sinn.kernels.checks import finite, one_of, whole
from sinn.kernels.layout import LayerWeights, Workspace
from sinn.layers import predict_rows
from sinn.losses import Loss
from sinn.storage import FileFormatError
from sinn.training import Training, TrainingHistory, train
from sinnbot_runtime.threads import run_all, thread_count

WORK_PER_THREAD = 10**7  # rows × weights: a smaller prediction is over before a thread has started


class NotFittedError(ValueError):
    """The model has no weights yet."""


class Model:
    """The base class of `Network` and `Ensemble`. A single network is treated as an ensemble with one member."""

    def __init__(self, sizes: Sequence[int], members: int, seed: int, threads: int | None, **design: Any) -> None:
        """Check the arguments, and make a model with no weights yet. `design` takes the keywords of `Design`."""
        self.design = Design(sizes, **design)
        self.members = whole("members", members)
        self.seed = whole("seed", seed, least=0)
        self.threads = None if threads is None else whole("threads", threads)
        self.classes_: Array | None = None
        self.histories_: list[TrainingHistory] = []
        self._weights: Array | None = None  # (members, weights), each row as `MemoryLayout` arranges it
        self._warm_starts = 0  # seeds the shuffle, so that each warm start sees the rows in a new order
        self._flat = self.design.sizes[-1] == 1  # whether predictions drop their last axis, as y did

    def fit(self, x: ArrayLike, y: ArrayLike, **options: Any) -> Self:
        """Train on x (rows, inputs) and y (rows, targets) or (rows,). `Training` lists the options.

        Starts afresh from the seed unless `warm_start=True`. If it raises, the model is as it was.
        """
        training = Training(**options)
        design = self.design
        warm = training.warm_start and self._weights is not None
        classes = self.classes_ if warm and self.classes_ is not None else design.classes_in(y)
        inputs, targets = design.examples(x, y, classes)
        warm_starts = self._warm_starts + 1 if warm else 0

        def train_member(member: int, abandon: threading.Event) -> tuple[Array, TrainingHistory]:
            """Train one member of the ensemble from its own seed, and return its flat weights and its history."""
            random = np.random.default_rng([self.seed, member, warm_starts])
            start = self._fitted_weights()[member] if warm else design.starting_weights(random)
            return train(design.layout, design.objective, start, inputs, targets, training, random, abandon)

        results = run_all(train_member, self.members, thread_count(self.threads))
        self._weights = design.layout.stack([weights for weights, _ in results])
        self._warm_starts = warm_starts
        self.histories_ = [history for _, history in results]
        self.classes_ = classes
        self._flat = np.ndim(y) == 1 and design.sizes[-1] == 1
        return self

    def predict(self, x: ArrayLike) -> Array:
        """Return the members' mean output (rows, outputs), or the likeliest label under a cross-entropy loss.

        With one output and a flat y the shape is (rows,). A row's result does not depend on the other rows.
        """
        if not self.design.classifies:
            return self._shaped_like_y(mean_of(self._outputs(x)))
        chances = self.predict_proba(x)
        if self.classes_ is None:
            return self._shaped_like_y((chances > 0.5).astype(int))
        return np.asarray(self.classes_[chances.argmax(axis=1)])

    def predict_proba(self, x: ArrayLike) -> Array:
        """Return the probability of each label in `classes_`, or of yes for each yes/no output, for each row of x."""
        return mean_of(self.design.probabilities(self._outputs(x)))

    def score(self, x: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy of a classifier, or else R² averaged over the targets, as scikit-learn does."""
        _, targets = self.design.examples(x, y, self.classes_)
        predicted = self.predict(x).reshape(len(targets), -1)
        if self.design.classifies:
            return float((predicted == np.reshape(y, predicted.shape)).all(axis=1).mean())
        mean_squared_error = np.square(predicted[:, : targets.shape[1]] - targets, dtype=float).mean(axis=0)
        variance = targets.var(axis=0, dtype=float)
        # A constant target scores 1 if it is predicted exactly, and otherwise 0.
        unexplained = np.divide(mean_squared_error, variance, out=np.sign(mean_squared_error), where=variance > 0)
        return float(1 - unexplained.mean())

    def summary(self) -> str:
        """Return a text table of the layers, and how training ended."""
        return display.summary(repr(self), self.design, self.histories_)

    def save(self, path: storage.PathLike) -> None:
        """Write the design and weights to exactly this path, atomically."""
        storage.write(path, *self.to_arrays())

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Return the model that `save` wrote to a file. Raises `FileFormatError` for a damaged or newer file."""
        with storage.read(path) as (header, arrays):
            if header["model"] != cls.__name__:
                raise FileFormatError(f"{path} must be opened with {header['model']}.load")
            return cls.from_arrays(header, arrays)

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return what `save` writes: a header that is fit for JSON, and each layer's weights and biases by name.

        Use this with `from_arrays` to keep several models in a file of your own.
        """
        members = [self.design.layout.unpack(weights) for weights in self._fitted_weights()]
        arrays = {}
        for index, layer in enumerate(zip(*members, strict=True)):
            arrays[f"weights_{index}"] = np.stack([weights for weights, _ in layer])
            arrays[f"biases_{index}"] = np.stack([biases for _, biases in layer])
        header = {
            "model": type(self).__name__,
            "design": dataclasses.asdict(self.design),
            "initial": type(self.design.initial).__name__,
            "seed": self.seed,
            "warm_starts": self._warm_starts,
            "flat": self._flat,
            "classes": None if self.classes_ is None else self.classes_.tolist(),
        }
        return header, arrays

    @classmethod
    def from_arrays(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Rebuild a fitted model from the header and arrays that `to_arrays` returned."""
        design = header["design"] | {"initial": INITIALISERS[header["initial"]](**header["design"]["initial"])}
        model = cls(seed=header["seed"], **design)
        arrays = {name: finite(name, array, design["dtype"]) for name, array in arrays.items()}
        layers = [(arrays[f"weights_{i}"], arrays[f"biases_{i}"]) for i in range(len(design["sizes"]) - 1)]
        model.members = whole("members", len(arrays["weights_0"]))
        layout = model.design.layout
        members = [layout.pack([(w[member], b[member]) for w, b in layers]) for member in range(model.members)]
        model._weights = layout.stack(members)
        model._flat = bool(header["flat"])
        model._warm_starts = int(header["warm_starts"])
        model.classes_ = None if header["classes"] is None else np.array(header["classes"])
        return model

    def _fitted_weights(self) -> Array:
        """Return the flat weights of every member (members, weights), or raise `NotFittedError` if there are none."""
        if self._weights is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit or load first")
        return self._weights

    def _shaped_like_y(self, outputs: Array) -> Array:
        """Drop the last axis of single-output predictions, unless the model was fitted on a two-dimensional y."""
        return outputs[..., 0] if self._flat else outputs

    def _outputs(self, x: ArrayLike) -> Array:
        """Run x through every member, and return the last layer's values (members, rows, outputs).

        A large x is divided by rows among several threads.
        """
        members = self._fitted_weights()
        inputs = self.design.inputs(x)
        layout = self.design.layout
        outputs = np.empty((len(members), len(inputs), self.design.sizes[-1]), layout.dtype)
        work = len(members) * len(inputs) * layout.weight_count
        threads = max(1, min(thread_count(self.threads), work // WORK_PER_THREAD))

        def predict_slice(thread: int, *_: threading.Event) -> None:
            """Fill in `outputs` for this thread's equal slice of the rows."""
            begin = len(inputs) * thread // threads
            end = len(inputs) * (thread + 1) // threads
            values = aligned_zeros(layout.value_count, layout.dtype)
            predict_rows(layout.layers, members, values, inputs, outputs, begin, end)

        if threads == 1:  # Predicting one row takes microseconds, so even the overhead of `run_all` would show.
            predict_slice(0)
        else:
            run_all(predict_slice, threads, threads)
        return outputs


class Network(Model):
    """One network of dense layers. `sizes` lists the inputs, each hidden layer and the outputs.

    By default it has ReLU activations, a linear output and squared error.
    """

    def __init__(self, sizes: Sequence[int], *, seed: int = 0, threads: int | None = None, **design: Any) -> None:
        super().__init__(sizes, 1, seed, threads, **design)

    def __repr__(self) -> str:
        return f"Network({self.design.sizes}, loss={self.design.loss!r}, seed={self.seed})"

    @property
    def history_(self) -> TrainingHistory:
        """The errors of the last `fit`, and why that training stopped."""
        if not self.histories_:
            raise NotFittedError("this Network has no history: call fit first")
        return self.histories_[0]

    @property
    def layers_(self) -> list[LayerWeights]:
        """A copy of each layer's weights (inputs, neurons) and biases (neurons,). Assign to set them."""
        return self.design.layout.unpack(self._fitted_weights()[0].copy())

    @layers_.setter
    def layers_(self, layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> None:
        """Set the weights by hand, from a (weights, biases) pair for each layer. The network then counts as fitted."""
        dtype = self.design.dtype
        checked = [(finite("weights", w, dtype), finite("biases", b, dtype)) for w, b in layers]
        self._weights = self.design.layout.stack([self.design.layout.pack(checked)])
        if self.design.loss == "cross_entropy" and self.classes_ is None:
            self.classes_ = np.arange(max(2, self.design.sizes[-1]))

    def total_error(self, x: ArrayLike, y: ArrayLike) -> float:
        """Return the loss summed over all rows and outputs, which by default is the sum of squared errors."""
        return total_error(*self._loss_arguments(x, y), False)

    def gradient(self, x: ArrayLike, y: ArrayLike, method: str = "backpropagation") -> list[LayerWeights]:
        """Return the slope of `total_error` in each weight and bias, shaped like `layers_`."""
        layers, loss, work, inputs, targets, rows = self._loss_arguments(x, y)
        if one_of("method", method, GRADIENTS) == "backpropagation":
            total_error(layers, loss, work, inputs, targets, rows, True)
        else:
            finite_differences(layers, loss, work, inputs, targets, rows, nudge_for(work.weights))
        return self.design.layout.unpack(work.gradient)

    def to_dot(self) -> str:
        """Return a drawing of the neurons, biases and weights in Graphviz's DOT language."""
        return display.dot(self.design, self.layers_)

    def _loss_arguments(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Loss, Workspace, Array, Array, Batch]:
        """Return the arguments with which `sinn.gradients` evaluates this network on all of x and y as one batch."""
        layout = self.design.layout
        work = layout.workspace(self._fitted_weights()[0])
        inputs, targets = self.design.examples(x, y, self.classes_)
        rows = (np.arange(len(inputs), dtype=np.uint32), 0, len(inputs))
        return layout.layers, self.design.objective, work, inputs, targets, rows


class Ensemble(Model):
    """Networks that differ in their starting weights and shuffles, trained one to a thread and averaged."""

    def __init__(
        self, sizes: Sequence[int], members: int = 8, *, seed: int = 0, threads: int | None = None, **design: Any
    ) -> None:
        super().__init__(sizes, members, seed, threads, **design)

    def __repr__(self) -> str:
        design = self.design
        return f"Ensemble({design.sizes}, members={self.members}, loss={design.loss!r}, seed={self.seed})"

    def predict_members(self, x: ArrayLike) -> Array:
        """Return each member's own prediction, with the members on the first axis.

        Under a cross-entropy loss the predictions are probabilities.
        """
        outputs = self._outputs(x)
        return self.design.probabilities(outputs) if self.design.classifies else self._shaped_like_y(outputs)

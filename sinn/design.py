"""This module describes a network apart from its weights, and checks data against that description."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sinn.activations import ACTIVATIONS
from sinn.initialisers import Initialiser, Scaled
from sinn.kernels.arrays import Array
from sinn.kernels.checks import finite, one_of, positive, table, whole
from sinn.kernels.layout import MemoryLayout
from sinn.losses import LOSSES, Loss


@dataclass
class Design:
    """A network's layers, activations and loss. These fields are the keywords of `Network` and `Ensemble`."""

    sizes: Sequence[int]  # inputs, each hidden layer, outputs
    activation: str | Sequence[str] = "relu"  # one name for the hidden layers, or one for each of them
    output: str = "identity"  # the last layer's activation
    loss: str = "squared"
    huber_delta: float = 1.0
    degrees_of_freedom: float = 5.0
    initial: Initialiser = Scaled()  # noqa: RUF009 (it is frozen)
    dtype: str = "float32"

    def __post_init__(self) -> None:
        """Raise ValueError for any invalid keyword, and expand `activation` to one name for each hidden layer."""
        if np.ndim(self.sizes) != 1 or len(self.sizes) < 2:
            raise ValueError(f"sizes must list the inputs, any hidden layers and the outputs: {self.sizes!r}")
        self.sizes = [whole("each size", size) for size in self.sizes]
        hidden = len(self.sizes) - 2
        if isinstance(self.activation, str):
            self.activation = [one_of("activation", self.activation, ACTIVATIONS)] * hidden
        if len(self.activation) != hidden:
            raise ValueError(f"activation needs a name for each of {hidden} hidden layers; see also `output`")
        self.activation = [one_of("activation", name, ACTIVATIONS) for name in self.activation]
        one_of("output", self.output, ACTIVATIONS)
        one_of("loss", self.loss, LOSSES)
        self.huber_delta = positive("huber_delta", self.huber_delta)
        self.degrees_of_freedom = positive("degrees_of_freedom", self.degrees_of_freedom)
        self.dtype = one_of("dtype", np.dtype(self.dtype).name, ("float32", "float64"))
        if not isinstance(self.initial, Initialiser):
            raise ValueError(f"initial must be sinn.Scaled, Constant, Uniform or Normal, not {self.initial!r}")
        if self.loss == "student_t" and self.sizes[-1] % 2:
            raise ValueError("student_t needs an even number of outputs: the centres, then the log-scales")
        if self.classifies and self.output != "identity":
            raise ValueError(f"{self.loss} turns outputs into probabilities itself: leave output as identity")

    @property
    def activations(self) -> list[str]:
        """The name of each layer's activation, from the first hidden layer to the output layer."""
        return [*self.activation, self.output]

    @property
    def classifies(self) -> bool:
        """Whether the loss is a cross-entropy, so that the network predicts labels instead of numbers."""
        return self.loss.endswith("cross_entropy")

    @cached_property
    def layout(self) -> MemoryLayout:
        """The positions of this network's weights and values in the flat arrays that the compiled loops use."""
        return MemoryLayout(self.sizes, [ACTIVATIONS.index(name) for name in self.activations], self.dtype)

    @cached_property
    def objective(self) -> Loss:
        """The loss function, in the numeric form that the compiled loops take."""
        return Loss.named(self.loss, self.sizes[-1], self.huber_delta, self.degrees_of_freedom)

    def starting_weights(self, random: np.random.Generator) -> Array:
        """Draw one network's initial weights and biases, and return them as a flat array."""
        shapes = zip(self.sizes, self.sizes[1:], self.activations, strict=False)
        drawn = [finite("initial", self.initial.draw(random, *shape), self.dtype) for shape in shapes]
        return self.layout.pack([(rows[:-1], rows[-1]) for rows in drawn])

    def inputs(self, x: ArrayLike) -> Array:
        """Return x as a checked (rows, inputs) array of the network's dtype."""
        return table("x", x, self.sizes[0], self.dtype)

    def classes_in(self, y: ArrayLike) -> Array | None:
        """Return the sorted class labels that the outputs stand for, or None unless the loss is `cross_entropy`.

        Raises ValueError if a label in y is missing, or the number of different labels does not suit the outputs.
        """
        if self.loss != "cross_entropy":
            return None
        labels = np.ravel(y).tolist()
        count = max(2, self.sizes[-1])
        if any(label is None or label != label for label in labels):
            raise ValueError("y has a missing label (None or NaN)")
        classes = np.unique(labels)
        if len(classes) == count:
            return classes
        if classes.dtype.kind in "iuf" and np.isin(classes, range(count)).all():
            return np.arange(count)  # Labels that are numbered from 0 need not all occur in y.
        raise ValueError(f"y has {len(classes)} different labels, but the outputs stand for {count}")

    def examples(self, x: ArrayLike, y: ArrayLike, classes: Array | None) -> tuple[Array, Array]:
        """Check training data, and return it as the arrays (rows, inputs) and (rows, targets) that the loss reads.

        If `classes` is given, the labels in y are one-hot encoded. A single output stands for the second label.
        """
        outputs = self.sizes[-1]
        if classes is not None:
            matches = np.reshape(y, (-1, 1)) == classes
            if not matches.any(axis=1).all():
                raise ValueError(f"y has a label that is not among {classes.tolist()}")
            y = matches[:, -outputs:]
        inputs = self.inputs(x)
        targets = table("y", y, outputs // 2 if self.loss == "student_t" else outputs, self.dtype)
        if len(inputs) != len(targets) or not len(inputs):
            raise ValueError(f"x has {len(inputs)} rows and y {len(targets)}: both need the same, at least 1")
        if self.classifies and not 0 <= targets.min() <= targets.max() <= 1:
            raise ValueError("binary_cross_entropy needs y between 0 and 1")
        return inputs, targets

    def probabilities(self, outputs: Array) -> Array:
        """Convert the last layer's values to probabilities: of each label, or of yes for each yes/no output."""
        if not self.classifies:
            raise ValueError(f"probabilities need a cross-entropy loss, not {self.loss}")
        if self.loss == "binary_cross_entropy":
            return np.asarray(np.exp(-np.logaddexp(0, -outputs)))
        if self.sizes[-1] == 1:  # the one output is the log-odds of the second label
            outputs = np.concatenate([np.zeros_like(outputs), outputs], axis=-1)
        odds = np.exp(outputs - outputs.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

"""`Network` and `Ensemble`. `Design` lists their other keywords, and `Training` those of `fit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sinn import describe
from sinn.checks import Array, finite, one_of
from sinn.differences import GRADIENTS, nudge_for, nudge_weights
from sinn.errors import NotFittedError
from sinn.layout import Layer, Workspace
from sinn.losses import Loss
from sinn.model import Model
from sinn.passes import Batch, total_error
from sinn.training import History


class Network(Model):
    """Dense layers of the given sizes, inputs first. By default: ReLU, a linear output and squared error."""

    def __init__(self, sizes: Sequence[int], *, seed: int = 0, threads: int | None = None, **design: Any) -> None:
        super().__init__(sizes, 1, seed, threads, **design)

    def __repr__(self) -> str:
        return f"Network({self.design.sizes}, loss={self.design.loss!r}, seed={self.seed})"

    @property
    def history_(self) -> History:
        """The errors of the last `fit`, and why it stopped."""
        if not self.histories_:
            raise NotFittedError("this Network has no history: call fit first")
        return self.histories_[0]

    @property
    def layers_(self) -> list[Layer]:
        """A copy of each layer's weights (inputs, neurons) and biases (neurons,). Assign to set them."""
        return self.design.layout.unpack(self._fitted()[0].copy())

    @layers_.setter
    def layers_(self, layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> None:
        dtype = self.design.dtype
        checked = [(finite("weights", w, dtype), finite("biases", b, dtype)) for w, b in layers]
        self._weights = self.design.layout.stack([self.design.layout.pack(checked)])
        if self.design.loss == "cross_entropy" and self.classes_ is None:
            self.classes_ = np.arange(max(2, self.design.sizes[-1]))

    def total_error(self, x: ArrayLike, y: ArrayLike) -> float:
        """The loss summed over all rows and outputs: by default, the sum of squared errors."""
        return total_error(*self._problem(x, y), False)

    def gradient(self, x: ArrayLike, y: ArrayLike, method: str = "backpropagation") -> list[Layer]:
        """The slope of `total_error` in each weight and bias, shaped like `layers_`."""
        layers, loss, work, inputs, targets, rows = self._problem(x, y)
        if one_of("method", method, GRADIENTS) == "backpropagation":
            total_error(layers, loss, work, inputs, targets, rows, True)
        else:
            nudge_weights(layers, loss, work, inputs, targets, rows, nudge_for(work.weights))
        return self.design.layout.unpack(work.gradient)

    def to_dot(self) -> str:
        """The neurons, biases and weights in Graphviz's DOT language."""
        return describe.dot(self.design, self.layers_)

    def _problem(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Loss, Workspace, Array, Array, Batch]:
        layout = self.design.layout
        work = layout.workspace(self._fitted()[0])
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
        """What `predict` averages, members first: outputs, or probabilities under a cross-entropy loss."""
        outputs = self._outputs(x)
        return self.design.probabilities(outputs) if self.design.classifies else self._shaped(outputs)

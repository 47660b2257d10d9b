"""This module shows a network to people, as a table or as a Graphviz drawing."""

from collections.abc import Sequence

import numpy as np

from sinn.design import Design
from sinn.kernels.layout import LayerWeights
from sinn.training import TrainingHistory

_ENDINGS = {
    "target": "reached the target error",
    "validation": "stopped when the validation error no longer fell",
    "epochs": "ran to the epoch cap",
}


def summary(title: str, design: Design, histories: Sequence[TrainingHistory]) -> str:
    """Return a text table of the layers and their parameter counts, and a line on how each member's training ended."""
    counts = [(inputs + 1) * size for inputs, size in zip(design.sizes, design.sizes[1:], strict=False)]
    lines = [title, "layer  neurons  activation  parameters", f"input  {design.sizes[0]:7}"]
    for index, (size, name, count) in enumerate(zip(design.sizes[1:], design.activations, counts, strict=True)):
        lines.append(f"{index + 1:<5}  {size:7}  {name:10}  {count:10,}")
    lines.append(f"total  {sum(counts):31,}")
    for history in histories:
        ending = _ENDINGS[history.stopped]
        lines.append(f"{len(history.errors):,} epochs, error {history.errors[-1]:.4g}: {ending}")
    return "\n".join(lines)


def dot(design: Design, layers: Sequence[LayerWeights]) -> str:
    """Return a drawing of a network in Graphviz's DOT language, with one cluster of neurons for each layer.

    Each neuron shows its bias. Each edge shows its weight, and is red if the weight is negative.
    """
    labels = [[f"x{i}" for i in range(design.sizes[0])]]
    labels += [[f"{bias:+.3g}" for bias in biases] for _, biases in layers]
    lines = ["digraph network {", "  rankdir=LR; splines=line; node [shape=circle];"]
    for index, (title, neurons) in enumerate(zip(["input", *design.activations], labels, strict=True)):
        lines.append(f'  subgraph cluster_{index} {{ label="{title}";')
        lines += [f'    n{index}_{i} [label="{label}"];' for i, label in enumerate(neurons)]
        lines.append("  }")
    for index, (weights, _) in enumerate(layers):
        for (i, j), weight in np.ndenumerate(weights):
            colour = "firebrick" if weight < 0 else "steelblue"
            lines.append(f'  n{index}_{i} -> n{index + 1}_{j} [label="{weight:.3g}", color={colour}];')
    return "\n".join([*lines, "}", ""])

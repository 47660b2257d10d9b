"""Training one network: the options, when to stop, and the record of what happened."""

import math
import threading
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sinn.checks import Array, one_of, positive, whole
from sinn.descent import OPTIMISERS, PROGRESS, SCHEDULES, Rule, State, run_epochs
from sinn.differences import GRADIENTS, nudge_for
from sinn.errors import DivergedError
from sinn.layout import Layout
from sinn.losses import Loss
from sinn.memory import aligned_zeros
from sinn.passes import total_error

WORK_PER_CALL = 10**8  # rows × weights between chances for Python to notice Ctrl-C
RUNAWAY = 1e12  # an error this many times the first one has diverged, even if it is still finite


@dataclass(frozen=True)
class Training:
    """The keywords of `fit`. Errors are means over rows, summed over outputs."""

    epochs: int = 200
    batch_size: int | None = 32  # 1 is one example at a time, None the full batch
    learning_rate: float = 0.01
    optimiser: str = "adam"
    momentum: float = 0.9  # also Adam's beta 1
    weight_decay: float = 0.0
    schedule: str = "constant"  # "linear" and "cosine" fall to zero by the last epoch
    shuffle: bool = True
    gradient: str = "backpropagation"
    target_error: float | None = None  # stop once an epoch's error is below this,
    target_streak: int | None = None  # or instead once this many batches in a row are
    validation: float = 0.0  # the share of rows, from the end, that is held out
    patience: int = 10  # epochs without a better validation error before stopping
    warm_start: bool = False  # start from the current weights, if there are any

    def __post_init__(self) -> None:
        whole("epochs", self.epochs)
        whole("patience", self.patience)
        positive("learning_rate", self.learning_rate)
        positive("weight_decay", self.weight_decay, or_zero=True)
        positive("momentum", self.momentum, or_zero=True, below=1)
        positive("validation", self.validation, or_zero=True, below=1)
        one_of("optimiser", self.optimiser, OPTIMISERS)
        one_of("schedule", self.schedule, SCHEDULES)
        one_of("gradient", self.gradient, GRADIENTS)
        if self.batch_size is not None:
            whole("batch_size", self.batch_size)
        if self.target_error is not None and not math.isfinite(self.target_error):
            raise ValueError(f"target_error must be a finite number, not {self.target_error}")
        if self.target_streak is not None:
            whole("target_streak", self.target_streak)
            if self.target_error is None:
                raise ValueError("target_streak needs a target_error")

    def training_rows(self, rows: int) -> int:
        """How many rows come before the validation tail."""
        kept = rows - (max(1, round(rows * self.validation)) if self.validation else 0)
        if kept < 1:
            raise ValueError(f"validation={self.validation} leaves none of the {rows} rows to train on")
        return kept

    def rule(self, rows: int) -> Rule:
        batch_size = min(int(self.batch_size or rows), rows)
        return Rule(
            optimiser=OPTIMISERS.index(self.optimiser),
            schedule=SCHEDULES.index(self.schedule),
            learning_rate=float(self.learning_rate),
            momentum=float(self.momentum),
            weight_decay=float(self.weight_decay),
            batch_size=batch_size,
            total_steps=int(self.epochs) * math.ceil(rows / batch_size),
            shuffle=bool(self.shuffle) and batch_size < rows,
            target_error=-math.inf if self.target_error is None else float(self.target_error),
            target_streak=int(self.target_streak or 0),
            backpropagate=self.gradient == "backpropagation",
        )


@dataclass
class History:
    """What one network's training did."""

    errors: list[float] = field(default_factory=list, repr=False)  # each epoch's, as it trained
    validation_errors: list[float] = field(default_factory=list, repr=False)  # after each epoch
    stopped: Literal["target", "epochs", "validation"] = "epochs"
    steps: int = 0  # updates of the weights
    last_error: float = math.nan  # of the last batch
    total_error: float = math.nan  # summed over the rows of the last epoch
    best_epoch: int | None = None  # the index of the epoch whose weights validation kept

    @property
    def converged(self) -> bool:
        """Whether a stopping rule was met before the epochs ran out."""
        return self.stopped != "epochs"


def train(
    layout: Layout,
    loss: Loss,
    weights: Array,
    x: Array,
    y: Array,
    options: Training,
    random: np.random.Generator,
    abandon: threading.Event,
) -> tuple[Array, History]:
    """Train a copy of `weights`, and return it with its history."""
    rows = options.training_rows(len(x))
    rule, work, history = options.rule(rows), layout.workspace(weights), History()
    order, tail = np.split(np.arange(len(x), dtype=np.uint32), [rows])
    velocity, square = (aligned_zeros(len(weights), layout.dtype) for _ in range(2))
    state = State(velocity, square, order, np.zeros(1, PROGRESS))
    progress = state.progress[0]
    progress["random"] = random.integers(2**63)
    nudge = None if rule.backpropagate else nudge_for(weights)
    epochs_per_call = 1 if len(tail) or nudge else max(1, WORK_PER_CALL // (rows * len(weights)))
    best = work.weights

    while len(history.errors) < options.epochs and not history.converged and not abandon.is_set():
        errors = np.empty(min(epochs_per_call, options.epochs - len(history.errors)))
        ran = run_epochs(layout.layers, loss, rule, work, state, x, y, errors, nudge)
        history.errors += errors[:ran].tolist()
        _check_divergence(history.errors, work.weights, square)
        if len(tail):
            error = total_error(layout.layers, loss, work, x, y, (tail, 0, len(tail)), False) / len(tail)
            epoch = len(history.validation_errors)
            history.validation_errors.append(error)
            _check_divergence(history.validation_errors)
            if history.best_epoch is None or error < history.validation_errors[history.best_epoch]:
                history.best_epoch, best = epoch, work.weights.copy()
            elif epoch - history.best_epoch >= options.patience:
                history.stopped = "validation"
        if progress["on_target"]:
            history.stopped = "target"

    history.steps, history.last_error = int(progress["steps"]), float(progress["last_error"])
    history.total_error = float(progress["total_error"])
    return best, history


def _check_divergence(errors: list[float], *arrays: Array) -> None:
    in_bounds = abs(errors[-1]) < RUNAWAY * max(1.0, abs(errors[0]))
    if not (in_bounds and all(np.isfinite(array).all() for array in arrays)):
        raise DivergedError(
            f"training diverged by epoch {len(errors)} (error {errors[-1]:.3g}): "
            "lower the learning rate, or scale the inputs and targets"
        )

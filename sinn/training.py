"""This module trains one network: it has the options, the loop over epochs and batches, and the stopping rules."""

import math
import threading
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from sinn.gradients import GRADIENTS, finite_differences, nudge_for, total_error
from sinn.kernels.arrays import Array, aligned_zeros
from sinn.kernels.batches import shuffle
from sinn.kernels.checks import one_of, positive, whole
from sinn.kernels.decorators import kernel
from sinn.kernels.layout import MemoryLayout, Workspace
from sinn.losses import Loss
from sinn.optimisers import OPTIMISERS, SCHEDULES, Optimiser, update

WORK_PER_CALL = 10**8  # rows × weights between chances for Python to notice Ctrl-C
RUNAWAY = 1e12  # an error this many times the first one has diverged, even if it is still finite


class DivergedError(ArithmeticError):
    """Training ran away. The model keeps the weights it had before."""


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
    target_error: float | None = None  # stop once an epoch's error is below this
    target_streak: int | None = None  # stop instead once this many batches in a row are below `target_error`
    validation: float = 0.0  # the share of rows, from the end, that is held out
    patience: int = 10  # epochs without a better validation error before stopping
    warm_start: bool = False  # start from the current weights, if there are any

    def __post_init__(self) -> None:
        """Raise ValueError for any option that is out of range, since the compiled loops check nothing."""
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
        """Return how many of `rows` examples are trained on. The rest, at the end, are held out for validation."""
        kept = rows - (max(1, round(rows * self.validation)) if self.validation else 0)
        if kept < 1:
            raise ValueError(f"validation={self.validation} leaves none of the {rows} rows to train on")
        return kept


@dataclass
class TrainingHistory:
    """The errors that one network had during training, and why the training stopped."""

    errors: list[float] = field(default_factory=list, repr=False)  # each epoch's, as it trained
    validation_errors: list[float] = field(default_factory=list, repr=False)  # after each epoch
    stopped: Literal["target", "epochs", "validation"] = "epochs"
    steps: int = 0  # updates of the weights
    last_error: float = math.nan  # of the last batch
    total_error: float = math.nan  # summed over the rows of the last epoch
    best_epoch: int | None = None  # the index of the epoch whose weights validation kept

    @property
    def converged(self) -> bool:
        """Whether a stopping rule has ended training. It is False while training runs, and if the epochs run out."""
        return self.stopped != "epochs"


class EpochPlan(NamedTuple):
    """How `run_epochs` goes through the training rows, and the error at which it stops early."""

    order: Array  # the training rows' numbers, which are shuffled in place
    shuffle: bool
    batch_size: int
    backpropagate: bool
    target_error: float
    target_streak: int  # batches in a row that must be below the target, or 0 to compare whole epochs with it


# This is the state of training that one call of `run_epochs` hands on to the next.
COUNTERS = np.dtype(
    [
        ("steps", "i8"),
        ("streak", "i8"),  # batches in a row under the target error
        ("on_target", "i8"),
        ("last_error", "f8"),
        ("total_error", "f8"),
        ("random", "u8"),
    ]
)


@kernel
def run_epochs(
    layers: Array,
    loss: Loss,
    optimiser: Optimiser,
    plan: EpochPlan,
    work: Workspace,
    counters: Array,
    x: Array,
    y: Array,
    errors: Array,
    nudge: float | None,
) -> int:
    """Run up to `len(errors)` epochs of gradient descent on `work.weights`, and return how many ran.

    `errors` receives each epoch's mean error for a row. Training stops early when the target error is reached or the
    error is not finite. `nudge` is the step for finite differences. For backpropagation it is None, and numba then
    leaves finite differences out of the compiled code.
    """
    state = counters[0]
    order = plan.order
    for index in range(len(errors)):
        if plan.shuffle:
            state.random = shuffle(order, state.random)
        total = 0.0
        seen = 0
        for start in range(0, len(order), plan.batch_size):
            rows = min(plan.batch_size, len(order) - start)
            batch = (order, start, start + rows)
            error = total_error(layers, loss, work, x, y, batch, plan.backpropagate)
            if nudge is not None:
                finite_differences(layers, loss, work, x, y, batch, nudge)

            total += error
            seen += rows
            state.last_error = error / rows
            if plan.target_streak:
                state.streak = state.streak + 1 if state.last_error < plan.target_error else 0
                state.on_target = state.streak >= plan.target_streak
            else:
                state.on_target = seen == len(order) and total / seen < plan.target_error
            if state.on_target:  # Stop before the update, so that the weights are those that met the target.
                break

            update(optimiser, layers, work.weights, work.gradient, loss.gradient_scale / rows, state.steps)
            state.steps += 1
        errors[index] = total / seen
        state.total_error = total
        if state.on_target or not math.isfinite(total):
            return index + 1
    return len(errors)


def train(
    layout: MemoryLayout,
    loss: Loss,
    weights: Array,
    x: Array,
    y: Array,
    options: Training,
    random: np.random.Generator,
    abandon: threading.Event,
) -> tuple[Array, TrainingHistory]:
    """Train a copy of one network's flat `weights` on x and y, and return the trained weights and the history.

    With validation, the weights returned are those of the best epoch. Training ends early if `abandon` is set, and
    raises `DivergedError` if the error runs away.
    """
    rows = options.training_rows(len(x))
    order, held_out = np.split(np.arange(len(x), dtype=np.uint32), [rows])
    plan = _plan_epochs(options, order)
    optimiser = _new_optimiser(options, weights, batches=math.ceil(rows / plan.batch_size))
    work = layout.workspace(weights)
    history = TrainingHistory()
    counters = np.zeros(1, COUNTERS)
    state = counters[0]
    state["random"] = random.integers(2**63)
    nudge = None if plan.backpropagate else nudge_for(weights)
    epochs_per_call = 1 if len(held_out) or nudge else max(1, WORK_PER_CALL // (rows * len(weights)))
    best_weights = work.weights

    while len(history.errors) < options.epochs and not history.converged and not abandon.is_set():
        errors = np.empty(min(epochs_per_call, options.epochs - len(history.errors)))
        epochs_run = run_epochs(layout.layers, loss, optimiser, plan, work, counters, x, y, errors, nudge)
        history.errors += errors[:epochs_run].tolist()
        _check_divergence(history.errors, work.weights, optimiser.mean_square)
        if len(held_out):
            error = total_error(layout.layers, loss, work, x, y, (held_out, 0, len(held_out)), False) / len(held_out)
            index = len(history.validation_errors)
            history.validation_errors.append(error)
            _check_divergence(history.validation_errors)
            if history.best_epoch is None or error < history.validation_errors[history.best_epoch]:
                history.best_epoch = index
                best_weights = work.weights.copy()
            elif index - history.best_epoch >= options.patience:
                history.stopped = "validation"
        if state["on_target"]:
            history.stopped = "target"

    history.steps = int(state["steps"])
    history.last_error = float(state["last_error"])
    history.total_error = float(state["total_error"])
    return best_weights, history


def _plan_epochs(options: Training, order: Array) -> EpochPlan:
    """Convert the options of `fit` to the plain numbers that `run_epochs` takes. `order` lists the training rows."""
    batch_size = min(int(options.batch_size or len(order)), len(order))
    return EpochPlan(
        order=order,
        shuffle=bool(options.shuffle) and batch_size < len(order),
        batch_size=batch_size,
        backpropagate=options.gradient == "backpropagation",
        target_error=-math.inf if options.target_error is None else float(options.target_error),
        target_streak=int(options.target_streak or 0),
    )


def _new_optimiser(options: Training, weights: Array, batches: int) -> Optimiser:
    """Return the optimiser that the options ask for, with its state at zero. `batches` is the number in an epoch."""
    return Optimiser(
        kind=OPTIMISERS.index(options.optimiser),
        schedule=SCHEDULES.index(options.schedule),
        total_steps=int(options.epochs) * batches,
        learning_rate=float(options.learning_rate),
        momentum=float(options.momentum),
        weight_decay=float(options.weight_decay),
        velocity=aligned_zeros(len(weights), weights.dtype),
        mean_square=aligned_zeros(len(weights), weights.dtype),
    )


def _check_divergence(errors: list[float], *arrays: Array) -> None:
    """Raise `DivergedError` if the latest epoch's error has run away, or any of `arrays` holds NaN or infinity."""
    in_bounds = abs(errors[-1]) < RUNAWAY * max(1.0, abs(errors[0]))
    if not (in_bounds and all(np.isfinite(array).all() for array in arrays)):
        raise DivergedError(
            f"training diverged by epoch {len(errors)} (error {errors[-1]:.3g}): "
            "lower the learning rate, or scale the inputs and targets"
        )

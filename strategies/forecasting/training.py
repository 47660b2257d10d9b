"""This module fits the local model on the user's own bars. That is our ensemble, or the user's regressor instead."""

import contextlib
import copy
import functools
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np

from data.bars import Matrix
from sinn.network import Ensemble
from sinn.storage import FileFormatError
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import cache_folder
from strategies.forecasting.inputs.batch import Floats
from strategies.forecasting.inputs.features import MARKET
from strategies.forecasting.inputs.scanner import ModelInputs
from strategies.forecasting.pretrained import SHIPPED, USUAL_LOG_SCALE

# This much noise is added to the market's inputs. Every symbol sees the same market on a bar, so without noise a model
# would learn days by heart.
MARKET_NOISE = 0.3
BASELINE_ROWS = 10_000  # the most examples on which a model's mean prediction is measured
LARGEST_TARGET = 4.0  # Targets are clipped to this for a user's model, whose loss may be less robust than ours.
TRIAL_ROWS = 2000  # A user's model is fitted twice on this many examples, to check that it is repeatable.


@dataclass(frozen=True)
class Hyperparameters:
    """The parameters that shape a forecast."""

    window: int = 5  # how many earlier returns are inputs of their own
    layers: str = "32x16"  # the widths of the local network's hidden layers
    horizon: int = 5  # bars over which the outlook is measured
    members: int = 4  # how many networks the local ensemble has
    seed: int = 0
    networks: str = SHIPPED  # the pretrained networks: "shipped", "none" or a file
    closes: int = 1  # how many closes ahead the expected return and its range reach

    def __post_init__(self) -> None:
        """Raise InputError if a parameter is out of range, or `layers` is not written like 32x16."""
        limits = {
            "window": (0, 250),
            "horizon": (1, 60),
            "closes": (1, self.horizon),
            "members": (1, 64),
            "seed": (0, 2**63),
        }
        for name, (low, high) in limits.items():
            if not (isinstance(value := getattr(self, name), int | np.integer) and low <= value <= high):
                raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
        widths = str(self.layers).split("x")
        if len(widths) > 8 or not all(width.isdecimal() and 0 < int(width) <= 1024 for width in widths):
            raise InputError(f"layers are up to 8 widths of 1 to 1024, written like 32x16, not {self.layers!r}.")

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "Hyperparameters":
        """Pick the hyperparameters out of a strategy's parameters, and ignore the rest, which size its positions."""
        return cls(**{each.name: parameters[each.name] for each in fields(cls) if each.name in parameters})


class Regressor(Protocol):
    """A user's regression model, with `fit` and `predict` as in scikit-learn and LightGBM."""

    def fit(self, x: Any, y: Any, /) -> Any: ...
    def predict(self, x: Any, /) -> Any: ...


# A predictor maps a table of inputs to a `5 × entry` array: the four targets that `Learner.add` defines, and the
# log-scale of the first.
Predictor = Callable[[Floats], Matrix]


class LocalModel(NamedTuple):
    """A model that was fitted on the user's own bars."""

    table: Callable[[ModelInputs], Floats]  # selects the input columns that the model takes
    predictor: Predictor
    baseline: Matrix  # the mean prediction of each target on the training examples

    def predict(self, inputs: ModelInputs) -> tuple[Matrix, Matrix]:
        """Return the four predicted targets less their baselines (4 × entry), and the log-scale of the first."""
        outputs = self.predictor(self.table(inputs))
        return outputs[:4] - self.baseline[:, None], outputs[4]


class Trainer:
    """Keeps the newest `most` training examples in a ring buffer, and fits the local model on them."""

    def __init__(self, table: Callable[[ModelInputs], Floats], most: int, seed: int) -> None:
        """Start an empty buffer for `most` examples. `seed` fixes the noise that is added to the market's inputs."""
        self.table = table  # selects the input columns that the model takes
        self._most = most
        self._seen = 0
        self._random = np.random.default_rng(seed)
        self._inputs = self._answers = np.empty((0, 0), np.float32)

    def add(self, inputs: Floats, targets: Floats) -> None:
        """Store new examples in the ring buffer, over the oldest. Noise is added to the market's inputs, in place."""
        if not self._seen:
            self._inputs, self._answers = (np.empty((self._most, x.shape[1]), np.float32) for x in (inputs, targets))
        inputs[:, MARKET] += self._random.standard_normal(inputs[:, MARKET].shape, np.float32) * MARKET_NOISE
        places = np.arange(self._seen, self._seen + len(inputs)) % self._most
        self._inputs[places] = inputs
        self._answers[places] = targets
        self._seen += len(inputs)

    def fit(self) -> LocalModel:
        """Fit a model on the stored examples, and return it with its mean prediction of each target on them."""
        inputs = self._inputs[: self._seen]
        predictor = self._fit(inputs, self._answers[: self._seen])
        return LocalModel(
            self.table, predictor, predictor(inputs[:: 1 + len(inputs) // BASELINE_ROWS])[:4].mean(axis=1)
        )

    def _fit(self, inputs: Floats, targets: Floats) -> Predictor:
        """Fit on the ring buffer's examples, and return the function that predicts. Each subclass implements this."""
        raise NotImplementedError


class NetworkTrainer(Trainer):
    """Trains our own ensemble as the local model. Each fit continues from the weights of the fit before."""

    def __init__(self, hyperparameters: Hyperparameters, most: int) -> None:
        """Start with no examples and no weights. The buffer keeps the newest `most` examples."""
        super().__init__(ModelInputs.without_residuals, most, hyperparameters.seed)
        self._hyperparameters = hyperparameters
        self._digested = 0
        self._ensemble: Ensemble | None = None
        # This digest covers all that went into the weights, including the examples, so a cached model equals a new one.
        self._digest = hashlib.sha256()

    def _fit(self, inputs: Floats, targets: Floats) -> Predictor:
        """Train the ensemble further on the stored examples, and return the function that predicts with it.

        The weights are cached on disk under a digest of all the training so far, and are loaded if they are there.
        """
        settings = self._hyperparameters
        rows = self._seen
        sizes = [inputs.shape[1], *map(int, str(settings.layers).split("x")), 2 * targets.shape[1]]
        previous = self._ensemble or Ensemble(sizes, settings.members, seed=settings.seed, loss="student_t")
        recipe = {  # few rows get more passes, smaller batches and more decay
            "epochs": min(max(60_000 // rows, 3), 10) if rows < 200_000 else 2,
            "batch_size": min(max(rows // 200, 32), 256),
            "learning_rate": 0.004,
            "weight_decay": max(0.1, 3000 / rows),
            "schedule": "linear",
        }
        self._digest.update(repr((previous, previous.design, rows, len(inputs), recipe)).encode())
        # Digest only the examples that were added since the last fit.
        first = self._digested % self._most
        end = first + rows - self._digested
        for new in (slice(first, end), slice(min(max(end - self._most, 0), first))):  # the second, if the ring wrapped
            self._digest.update(inputs[new].data)
            self._digest.update(targets[new].data)
        self._digested = rows
        path = cache_folder() / "models" / f"{self._digest.hexdigest()[:32]}.npz"
        try:
            self._ensemble = Ensemble.load(path)
        except (OSError, FileFormatError):
            self._ensemble = copy.copy(previous).fit(inputs, targets, warm_start=True, **recipe)
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                self._ensemble.save(path)
        return functools.partial(_network_outputs, self._ensemble)


class RegressorTrainer(Trainer):
    """Trains a user's regressor as the local model, with a fresh copy for each target at each refit."""

    def __init__(self, model: Regressor, most: int, seed: int) -> None:
        """Start with no examples. `model` is only ever copied, and its copies are given every input."""
        super().__init__(ModelInputs.everything, most, seed)
        self._model = model
        self._is_checked = False

    def _fit(self, inputs: Floats, targets: Floats) -> Predictor:
        """Fit a copy of the user's regressor to each target, and return the function that predicts with them.

        The first fit also checks that the regressor is repeatable.
        """
        targets = np.clip(targets, -LARGEST_TARGET, LARGEST_TARGET)
        inputs, targets = (np.roll(each, -self._seen, axis=0) for each in (inputs, targets))  # the oldest first
        if not self._is_checked:
            self._refuse_if_random(inputs[-TRIAL_ROWS:], targets[-TRIAL_ROWS:, 0])
            self._is_checked = True
        return functools.partial(_model_outputs, [_fit_copy(self._model, inputs, target) for target in targets.T])

    def _refuse_if_random(self, inputs: Floats, target: Floats) -> None:
        """Raise InputError if two fits of the user's regressor on the same examples predict differently.

        Without this, the look-ahead check would report an unseeded model's randomness as a leak from the future.
        """
        unseen = inputs / np.float32(2)  # On its own examples, a deep tree predicts the same however it grew.
        first, second = (_predict(_fit_copy(self._model, inputs, target), unseen) for _ in range(2))
        if not np.allclose(first, second):
            raise InputError(
                "model is not repeatable: two fits on the same examples differ. Seed it, as with random_state=0."
            )


def _network_outputs(ensemble: Ensemble, table: Floats) -> Matrix:
    """Return the local ensemble's four predicted targets and the log-scale of the first, as `5 × entry`."""
    return np.ascontiguousarray(ensemble.predict(table).T[:5], np.float64)


def _model_outputs(copies: list[Regressor], table: Floats) -> Matrix:
    """Return the predictions of a user's regressor, one fitted copy for each target, as `5 × entry`.

    The last row is the log-scale. A regressor predicts none, so the usual value stands in.
    """
    return np.stack([*(_predict(each, table) for each in copies), np.full(len(table), USUAL_LOG_SCALE)], dtype=float)


def _fit_copy(model: Regressor, inputs: Floats, target: Floats) -> Regressor:
    """Return a copy of the user's regressor, fitted to one target. It gets copies of the data, which it may change."""
    fresh = copy.deepcopy(model)
    fresh.fit(inputs.astype(np.float64), target.astype(np.float64))
    return fresh


def _predict(model: Regressor, inputs: Floats) -> Matrix:
    """Return a user's regressor's predictions, or raise InputError unless there is one finite number for each row.

    The regressor gets a float64 copy of the inputs. In float32, the rounding of a matrix product would show how many
    rows were predicted together, and so whether there are later bars.
    """
    predicted = np.ravel(model.predict(inputs.astype(np.float64)))
    if predicted.shape != (len(inputs),) or predicted.dtype.kind not in "iuf" or not np.isfinite(predicted).all():
        raise InputError("model.predict must return one finite number for each row.")
    return predicted

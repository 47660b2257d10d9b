"""The local model, which is fitted on the user's own bars: our ensemble, or the user's model in its place."""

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
from strategies.forecasting.inputs.scanner import Inputs
from strategies.forecasting.pretrained import SHIPPED, USUAL_LOG_SCALE

MARKET_NOISE = 0.3  # every symbol sees the same market on a bar; without noise, a model learns days by heart
BASELINE_ROWS = 10_000  # on which a model's mean answer is found
LARGEST_ANSWER = 4.0  # for a user's model, whose loss may not forgive a wild bar as ours does
TRIAL_ROWS = 2000  # on which a user's model is fitted twice, to see that it repeats itself


@dataclass(frozen=True)
class Hyperparameters:
    """All that a forecast depends on, apart from the bars."""

    window: int = 5  # earlier returns given one by one; longer spans are summarised
    layers: str = "32x16"
    horizon: int = 5  # bars over which the outlook is measured
    members: int = 4
    seed: int = 0
    networks: str = SHIPPED
    closes: int = 1  # how many closes ahead the expected return and its range reach

    def __post_init__(self) -> None:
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
        """From those of `neural`'s parameters that shape its forecasts, and not just its positions."""
        return cls(**{each.name: parameters[each.name] for each in fields(cls) if each.name in parameters})


class Model(Protocol):
    """A regression, as scikit-learn and LightGBM have them."""

    def fit(self, x: Any, y: Any, /) -> Any: ...
    def predict(self, x: Any, /) -> Any: ...


# From a table of inputs: `5 × row`, which is the four answers and the log-scale of the first.
Predictor = Callable[[Floats], Matrix]


class Local(NamedTuple):
    table: Callable[[Inputs], Floats]
    predictor: Predictor
    baseline: Matrix  # the mean of each answer

    def predict(self, inputs: Inputs) -> tuple[Matrix, Matrix]:
        """The answers, less what they usually are, and the log-scale."""
        outputs = self.predictor(self.table(inputs))
        return outputs[:4] - self.baseline[:, None], outputs[4]


class Trainer:
    """Keeps the newest examples in a ring, and fits a model on them."""

    def __init__(self, table: Callable[[Inputs], Floats], most: int, seed: int) -> None:
        self.table = table  # gives the inputs that its model takes
        self._most, self._seen, self._random = most, 0, np.random.default_rng(seed)
        self._inputs = self._answers = np.empty((0, 0), np.float32)

    def add(self, inputs: Floats, answers: Floats) -> None:
        if not self._seen:
            self._inputs, self._answers = (np.empty((self._most, x.shape[1]), np.float32) for x in (inputs, answers))
        inputs[:, MARKET] += self._random.standard_normal(inputs[:, MARKET].shape, np.float32) * MARKET_NOISE
        places = np.arange(self._seen, self._seen + len(inputs)) % self._most
        self._inputs[places], self._answers[places] = inputs, answers
        self._seen += len(inputs)

    def fit(self) -> Local:
        inputs = self._inputs[: self._seen]
        predictor = self._fit(inputs, self._answers[: self._seen])
        return Local(self.table, predictor, predictor(inputs[:: 1 + len(inputs) // BASELINE_ROWS])[:4].mean(axis=1))

    def _fit(self, inputs: Floats, answers: Floats) -> Predictor:
        raise NotImplementedError


class NetworkTrainer(Trainer):
    """Each fit goes on from the last weights."""

    def __init__(self, hyperparameters: Hyperparameters, most: int) -> None:
        super().__init__(Inputs.without_residuals, most, hyperparameters.seed)
        self._hyperparameters, self._digested = hyperparameters, 0
        self._ensemble: Ensemble | None = None
        # Of all that went into the weights, the examples themselves included: reuse cannot differ from training.
        self._digest = hashlib.sha256()

    def _fit(self, inputs: Floats, answers: Floats) -> Predictor:
        given, rows = self._hyperparameters, self._seen
        sizes = [inputs.shape[1], *map(int, str(given.layers).split("x")), 2 * answers.shape[1]]
        last = self._ensemble or Ensemble(sizes, given.members, seed=given.seed, loss="student_t")
        recipe = {  # few rows get more passes, smaller batches and more decay
            "epochs": min(max(60_000 // rows, 3), 10) if rows < 200_000 else 2,
            "batch_size": min(max(rows // 200, 32), 256),
            "learning_rate": 0.004,
            "weight_decay": max(0.1, 3000 / rows),
            "schedule": "linear",
        }
        self._digest.update(repr((last, last.design, rows, len(inputs), recipe)).encode())
        first, end = self._digested % self._most, self._digested % self._most + rows - self._digested
        for new in (slice(first, end), slice(min(max(end - self._most, 0), first))):  # the second, if the ring wrapped
            self._digest.update(inputs[new].data)
            self._digest.update(answers[new].data)
        self._digested = rows
        path = cache_folder() / "models" / f"{self._digest.hexdigest()[:32]}.npz"
        try:
            self._ensemble = Ensemble.load(path)
        except (OSError, FileFormatError):
            self._ensemble = copy.copy(last).fit(inputs, answers, warm_start=True, **recipe)
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                self._ensemble.save(path)
        return functools.partial(_network_outputs, self._ensemble)


class ModelTrainer(Trainer):
    """For a user's model: a fresh copy for each answer, at each refit."""

    def __init__(self, model: Model, most: int, seed: int) -> None:
        super().__init__(Inputs.everything, most, seed)
        self._model, self._tried = model, False

    def _fit(self, inputs: Floats, answers: Floats) -> Predictor:
        answers = np.clip(answers, -LARGEST_ANSWER, LARGEST_ANSWER)
        inputs, answers = (np.roll(each, -self._seen, axis=0) for each in (inputs, answers))  # the oldest first
        if not self._tried:
            self._refuse_if_random(inputs[-TRIAL_ROWS:], answers[-TRIAL_ROWS:, 0])
            self._tried = True
        return functools.partial(_model_outputs, [_fitted(self._model, inputs, answer) for answer in answers.T])

    def _refuse_if_random(self, inputs: Floats, answer: Floats) -> None:
        """Forecasts are kept in memory, so the look-ahead check would see this only on other bars, as a leak."""
        unseen = inputs / np.float32(2)  # on its own examples a deep tree answers the same, however it grew
        first, second = (_predict(_fitted(self._model, inputs, answer), unseen) for _ in range(2))
        if not np.allclose(first, second):
            raise InputError(
                "model is not repeatable: two fits on the same examples differ. Seed it, as with random_state=0."
            )


def _network_outputs(ensemble: Ensemble, table: Floats) -> Matrix:
    return np.ascontiguousarray(ensemble.predict(table).T[:5], np.float64)


def _model_outputs(copies: list[Model], table: Floats) -> Matrix:
    return np.stack([*(_predict(each, table) for each in copies), np.full(len(table), USUAL_LOG_SCALE)], dtype=float)


# A user's model gets copies, for it may write to them. They are in double precision: in single, the rounding of a
# matrix product shows how many rows were predicted together, and so whether there are later bars.
def _fitted(model: Model, inputs: Floats, answer: Floats) -> Model:
    fresh = copy.deepcopy(model)
    fresh.fit(inputs.astype(np.float64), answer.astype(np.float64))
    return fresh


def _predict(model: Model, inputs: Floats) -> Matrix:
    predicted = np.ravel(model.predict(inputs.astype(np.float64)))
    if predicted.shape != (len(inputs),) or predicted.dtype.kind not in "iuf" or not np.isfinite(predicted).all():
        raise InputError("model.predict must return one finite number for each row.")
    return predicted

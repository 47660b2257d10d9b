"""The local model, which is fitted on the user's own bars: our ensemble, or the user's model in its place."""

import contextlib
import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinn.errors import FileFormatError
from sinn.network import Ensemble
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import cache_folder
from strategies.forecasting.inputs import Inputs
from strategies.forecasting.pretrained import SHIPPED

MOST_ROWS = 1_000_000  # the newest, to bound the time that one refit takes
LARGEST_ANSWER = 4.0  # for a user's model, whose loss may not forgive a wild bar as ours does
USUAL_LOG_SCALE = -0.35  # of a return, in units of volatility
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


class LocalEnsemble(NamedTuple):
    ensemble: Ensemble

    def predict(self, inputs: Inputs) -> Matrix:
        """`5 × row`: the four answers, and the log-scale of the first."""
        return self.ensemble.predict(inputs.features.inputs).T[:5].astype(np.float64)


class LocalModel(NamedTuple):
    copies: list[Model]

    def predict(self, inputs: Inputs) -> Matrix:
        rows = len(inputs.relative)
        outputs = np.full((5, rows), USUAL_LOG_SCALE)
        if not rows:
            return outputs
        for output, model in zip(outputs, self.copies, strict=False):
            output[:] = _predict(model, inputs.everything())
        return outputs


Local = LocalEnsemble | LocalModel


class Trainer:
    """Fits on ever longer beginnings of one list of examples, each time going on from the last weights."""

    def __init__(
        self, inputs: NDArray[np.float32], answers: NDArray[np.float32], hyperparameters: Hyperparameters
    ) -> None:
        self.inputs, self.answers, self.rows = inputs, answers, 0
        sizes = [inputs.shape[1], *map(int, str(hyperparameters.layers).split("x")), 2 * answers.shape[1]]
        self.ensemble = Ensemble(
            sizes, hyperparameters.members, seed=hyperparameters.seed, loss="student_t", degrees_of_freedom=5
        )
        # Of all that went into the weights, the examples themselves included: reuse cannot differ from training.
        self._digest = hashlib.sha256(repr((self.ensemble, self.ensemble.design)).encode())

    def fit(self, rows: int, most: int) -> Local:
        used = slice(max(0, rows - most), rows)
        recipe = {  # few rows get more passes, smaller batches and more decay
            "epochs": min(max(60_000 // rows, 3), 10) if rows < 200_000 else 2,
            "batch_size": min(max(rows // 200, 32), 256),
            "learning_rate": 0.004,
            "weight_decay": max(0.1, 3000 / rows),
            "schedule": "linear",
        }
        for part in (
            self.inputs[self.rows : rows].data,
            self.answers[self.rows : rows].data,
            repr((used, recipe)).encode(),
        ):
            self._digest.update(part)
        self.rows = rows
        path = cache_folder() / "models" / f"{self._digest.hexdigest()[:32]}.npz"
        try:
            self.ensemble = Ensemble.load(path)
        except (OSError, FileFormatError):
            self.ensemble = copy.copy(self.ensemble).fit(
                self.inputs[used], self.answers[used], warm_start=True, **recipe
            )
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                self.ensemble.save(path)
        return LocalEnsemble(self.ensemble)


class ModelTrainer:
    """The same for a user's model: a fresh copy for each answer, at each refit."""

    def __init__(self, inputs: NDArray[np.float32], answers: NDArray[np.float32], model: Model) -> None:
        self.inputs, self.answers, self.model = inputs, np.clip(answers, -LARGEST_ANSWER, LARGEST_ANSWER), model
        self._tried = False

    def fit(self, rows: int, most: int) -> Local:
        if not self._tried:
            self._refuse_if_random(slice(max(0, rows - TRIAL_ROWS), rows))
            self._tried = True
        used = slice(max(0, rows - most), rows)
        return LocalModel([_fitted(self.model, self.inputs[used], answer) for answer in self.answers[used].T])

    def _refuse_if_random(self, used: slice) -> None:
        """Forecasts are kept in memory, so the look-ahead check would see this only on other bars, as a leak."""
        inputs, answer = self.inputs[used], self.answers[used, 0]
        unseen = inputs / np.float32(2)  # on its own examples a deep tree answers the same, however it grew
        first, second = (_predict(_fitted(self.model, inputs, answer), unseen) for _ in range(2))
        if not np.allclose(first, second):
            raise InputError(
                "model is not repeatable: two fits on the same examples differ. Seed it, as with random_state=0."
            )


# A user's model gets copies, for it may write to them. They are in double precision: in single, the rounding of a
# matrix product shows how many rows were predicted together, and so whether there are later bars.
def _fitted(model: Model, inputs: NDArray[np.float32], answer: NDArray[np.float32]) -> Model:
    fresh = copy.deepcopy(model)
    fresh.fit(inputs.astype(np.float64), answer.astype(np.float64))
    return fresh


def _predict(model: Model, inputs: NDArray[np.float32]) -> Matrix:
    predicted = np.ravel(model.predict(inputs.astype(np.float64)))
    if predicted.shape != (len(inputs),) or predicted.dtype.kind not in "iuf" or not np.isfinite(predicted).all():
        raise InputError("model.predict must return one finite number for each row.")
    return predicted

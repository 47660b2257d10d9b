"""This module trains the network on the user's own bars, from pretrained weights or from scratch.

The network has two parts, each a small ensemble: one predicts ranks, and the other the range. A user's regressor can
take the place of the first.
"""

import contextlib
import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np

from sinn.network import Ensemble
from sinn.storage import FileFormatError
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import cache_folder
from strategies.forecasting.inputs.batch import Floats
from strategies.forecasting.inputs.features import MARKET
from strategies.forecasting.labels import HORIZONS, RANK_WEIGHTS
from strategies.forecasting.pretrained import SHIPPED, Pretrained

LEAST_EXAMPLES = 150  # the fewest examples that anything is trained on
MOST_RANGE_EXAMPLES = 50_000  # The range is much easier to learn than the ranks, so a sample is enough.
RANGE_MEMBERS = 2
# These are the learning rate and the epochs of each round of fine-tuning. The first suits a faint signal, and the last
# a strong one that the pretrained network has never seen.
ROUNDS = ((0.001, 1), (0.002, 2), (0.004, 4))
LEAST_GAIN = 0.0025  # Another round is tried only if the last one removed this share of the error.
# With this many examples the first round can learn even a strong signal, and more rounds would learn passing styles.
MANY_EXAMPLES = 50_000
RECIPE: dict[str, Any] = {"weight_decay": 0.5, "schedule": "linear", "warm_start": True}
RECIPE_VERSION = 1  # Raise this with any change to how an ensemble is trained, so that cached ones are not reused.
# This much noise is added to the market's inputs. Every symbol sees the same market on a bar, so without noise a model
# would learn days by heart.
MARKET_NOISE = 0.3
TRIAL_ROWS = 2000  # A user's model is fitted twice on this many examples, to check that it is repeatable.


@dataclass(frozen=True)
class Hyperparameters:
    """The parameters that shape a forecast."""

    window: int = 5  # how many earlier returns are inputs of their own
    layers: str = "32x16"  # the widths of the hidden layers, where the network starts from scratch
    horizon: int = 5  # bars over which the outlook is measured
    members: int = 4  # how many networks' ranks are averaged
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


class RegressorCopies(NamedTuple):
    """Copies of a user's regressor, one fitted to each rank. There are none until there are enough examples."""

    copies: list[Regressor]

    def predict(self, table: Floats) -> Floats:
        """Return the predicted ranks as `entry × rank`, or raise InputError unless each is one finite number.

        The regressor gets a float64 copy of the inputs. In float32, the rounding of a matrix product would show how
        many rows were predicted together, and so whether there are later bars.
        """
        ranks = np.zeros((len(table), len(RANK_WEIGHTS)), np.float32)
        for column, model in enumerate(self.copies):
            predicted = np.ravel(model.predict(table.astype(np.float64)))
            if len(predicted) != len(table) or predicted.dtype.kind not in "iuf" or not np.isfinite(predicted).all():
                raise InputError("model.predict must return one finite number for each row.")
            ranks[:, column] = predicted
        return ranks


class Predictors(NamedTuple):
    """The two parts of the network, which predict the same things as those of `Pretrained`."""

    ranks: Ensemble | RegressorCopies
    scales: Ensemble
    is_trained: bool  # whether they have learned from the user's bars


def train(
    pretrained: Pretrained | None,
    table: Floats,
    ranks: Floats,
    returns: Floats,
    settings: Hyperparameters,
    model: Regressor | None,
) -> Predictors:
    """Return the network trained on a table of inputs and their labels, which are described in `Labels`.

    It starts from the `pretrained` weights, or else from scratch. With too few examples the pretrained network is
    returned as it comes. A `model` replaces the part that predicts ranks. Noise is added to `table` in place.
    """
    width = table.shape[1]
    if pretrained:
        ranker = _adapted(pretrained.ranks, width, settings.members, settings.seed)
        scaler = _adapted(pretrained.scales, width, RANGE_MEMBERS, settings.seed)
    else:
        sizes = [width, *map(int, str(settings.layers).split("x"))]
        ranker = Ensemble([*sizes, len(RANK_WEIGHTS)], settings.members, seed=settings.seed)
        scaler = Ensemble([*sizes, 2 * len(HORIZONS)], RANGE_MEMBERS, seed=settings.seed, loss="student_t")
    if len(table) < LEAST_EXAMPLES:
        return Predictors(ranker if model is None else RegressorCopies([]), scaler, is_trained=False)

    market = table[:, MARKET]
    market += np.random.default_rng(settings.seed).standard_normal(market.shape, np.float32) * MARKET_NOISE
    ranks = ranks - ranks.mean(axis=0)  # Returns that stand in for ranks have a drift, which `usual` accounts for.
    fit_ranks, fit_range = (_fine_tuned, _nudged) if pretrained else (_from_scratch, _from_scratch)
    sample = slice(None, None, 1 + len(table) // MOST_RANGE_EXAMPLES)
    return Predictors(
        _cached(fit_ranks, ranker, table, ranks) if model is None else _fitted_copies(model, table, ranks),
        _cached(fit_range, scaler, table[sample], returns[sample]),
        is_trained=True,
    )


def _adapted(ensemble: Ensemble, width: int, members: int, seed: int) -> Ensemble:
    """Return a copy of a pretrained ensemble that takes `width` inputs, and has this many members and this seed.

    The inputs that are added get weights of 0, so they change no prediction until training has found a use for them.
    """
    header, arrays = ensemble.to_arrays()
    arrays = {name: values[np.arange(members) % ensemble.members] for name, values in arrays.items()}
    known, *later = ensemble.design.sizes
    arrays["weights_0"] = np.pad(arrays["weights_0"], ((0, 0), (0, width - known), (0, 0)))
    header["design"]["sizes"] = [width, *later]
    return Ensemble.from_arrays(header | {"seed": seed}, arrays)


def _fine_tuned(ensemble: Ensemble, table: Floats, ranks: Floats) -> Ensemble:
    """Return the ensemble after as many ROUNDS of training as lower its error on the newest tenth of the examples.

    That tenth is held out from the training. If the first round does not help, as in the market that the ensemble was
    pretrained on, then the ensemble is returned as it came.
    """
    held = len(table) * 9 // 10

    def error(candidate: Ensemble) -> float:
        """Return an ensemble's squared error on the examples that are held out."""
        return float(np.square(candidate.predict(table[held:]) - ranks[held:]).sum(dtype=float))

    before = error(ensemble)
    for rate, epochs in ROUNDS[: 1 if len(table) >= MANY_EXAMPLES else None]:
        tuned = copy.copy(ensemble)
        tuned.fit(
            table[:held], ranks[:held], learning_rate=rate, epochs=epochs, batch_size=_batch_size(table), **RECIPE
        )
        after = error(tuned)
        if after < before:
            ensemble = tuned
        if after >= before * (1 - LEAST_GAIN):
            break
        before = after
    return ensemble


def _nudged(ensemble: Ensemble, table: Floats, returns: Floats) -> Ensemble:
    """Return the pretrained ensemble for the range after one gentle pass over the examples, which is all it needs."""
    return ensemble.fit(
        table, returns, learning_rate=0.0005, epochs=1, batch_size=128, **RECIPE | {"weight_decay": 0.1}
    )


def _from_scratch(ensemble: Ensemble, table: Floats, targets: Floats) -> Ensemble:
    """Return a new ensemble after training it on the examples. Few examples get more passes and more weight decay."""
    epochs = min(max(100_000 // len(table), 3), 20)
    recipe = RECIPE | {"weight_decay": max(0.5, 6000 / len(table))}
    return ensemble.fit(table, targets, learning_rate=0.004, epochs=epochs, batch_size=_batch_size(table), **recipe)


def _batch_size(table: Floats) -> int:
    """Return the batch size for these examples, which is smaller for few, so that they still make enough steps."""
    return min(max(len(table) // 200, 32), 256)


def _cached(
    fit: Callable[[Ensemble, Floats, Floats], Ensemble], ensemble: Ensemble, table: Floats, targets: Floats
) -> Ensemble:
    """Return `fit(ensemble, table, targets)`, which is kept on disk under a digest of all that goes into it."""
    header, weights = ({}, {}) if fit is _from_scratch else ensemble.to_arrays()
    digest = hashlib.sha256(repr((RECIPE_VERSION, ensemble, header)).encode())
    for values in (table, targets, *weights.values()):
        digest.update(np.ascontiguousarray(values).data)
    path = cache_folder() / "models" / f"{digest.hexdigest()[:32]}.npz"
    with contextlib.suppress(OSError, FileFormatError):
        return Ensemble.load(path)
    fitted = fit(ensemble, table, targets)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        fitted.save(path)
    return fitted


def _fitted_copies(model: Regressor, table: Floats, ranks: Floats) -> RegressorCopies:
    """Fit a copy of the user's regressor to each column of `ranks`, after checking that its fits are repeatable.

    Without that check, the look-ahead check would report an unseeded model's randomness as a leak from the future.
    """

    def fit(inputs: Floats, targets: Floats) -> RegressorCopies:
        """Fit a fresh copy to each column of `targets`. Each gets its own copy of the data, which it may change."""
        copies = [copy.deepcopy(model) for _ in targets.T]
        for fresh, target in zip(copies, targets.T, strict=True):
            fresh.fit(inputs.astype(np.float64), target.astype(np.float64))
        return RegressorCopies(copies)

    trial = table[-TRIAL_ROWS:]
    # On its own examples a deep tree predicts the same however it grew, so the two fits are compared on other inputs.
    first, second = (fit(trial, ranks[-TRIAL_ROWS:, :1]).predict(trial / np.float32(2)) for _ in range(2))
    if not np.allclose(first, second):
        raise InputError(
            "model is not repeatable: two fits on the same examples differ. Seed it, as with random_state=0."
        )
    return fit(table, ranks)

"""Training the ensemble for one refit, or finding it in the cache."""

import contextlib
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.errors import InputError
from sinn.errors import FileFormatError
from sinn.folders import cache_folder
from sinn.network import Ensemble

MOST_ROWS = 1_000_000  # the newest, to bound the time that one fit takes
FEW_ROWS = 60_000


@dataclass(frozen=True)
class Settings:
    """All that a forecast depends on, apart from the bars."""

    window: int = 5  # earlier returns given one by one; longer spans are summarised
    layers: str = "32x16"
    horizon: int = 5  # bars over which the outlook is measured
    members: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"window": (0, 250), "horizon": (1, 60), "members": (1, 64), "seed": (0, 2**63)}
        for name, (low, high) in limits.items():
            if not (isinstance(value := getattr(self, name), int | np.integer) and low <= value <= high):
                raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
        widths = str(self.layers).split("x")
        if len(widths) > 8 or not all(width.isdecimal() and 0 < int(width) <= 1024 for width in widths):
            raise InputError(f"layers are up to 8 widths of 1 to 1024, written like 32x16, not {self.layers!r}.")


class Trainer:
    """Fits on ever longer beginnings of one list of examples."""

    def __init__(self, inputs: NDArray[np.float32], answers: NDArray[np.float32], settings: Settings) -> None:
        self.inputs, self.answers, self.settings = inputs, answers, settings
        self._digests, self._digested = (hashlib.sha256(), hashlib.sha256()), 0

    def fit(self, rows: int) -> Ensemble:
        settings, used = self.settings, slice(max(0, rows - MOST_ROWS), rows)
        sizes = [self.inputs.shape[1], *map(int, str(settings.layers).split("x")), 2 * self.answers.shape[1]]
        ensemble = Ensemble(sizes, settings.members, seed=settings.seed, loss="student_t", degrees_of_freedom=5)
        recipe = _recipe(used.stop - used.start)
        # Named after the examples themselves, not the bars: a model is reused only if training would repeat it.
        described = repr((ensemble, ensemble.design, recipe, used, self._digest(rows)))
        path = cache_folder() / "models" / f"{hashlib.sha256(described.encode()).hexdigest()[:32]}.npz"
        with contextlib.suppress(OSError, FileFormatError):
            return Ensemble.load(path)
        ensemble.fit(self.inputs[used], self.answers[used], **recipe)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            ensemble.save(path)
        return ensemble

    def _digest(self, rows: int) -> list[str]:
        for digest, values in zip(self._digests, (self.inputs, self.answers), strict=True):
            digest.update(values[self._digested : rows].data)
        self._digested = rows
        return [digest.hexdigest() for digest in self._digests]


def _recipe(rows: int) -> dict[str, Any]:
    """A few passes cannot memorise many rows. Few rows get more passes, and their newest fifth says when to stop."""
    if rows < FEW_ROWS:
        return {
            "epochs": 40,
            "batch_size": 64,
            "learning_rate": 0.003,
            "weight_decay": 0.3,
            "validation": 0.2,
            "patience": 4,
        }
    return {
        "epochs": 3,
        "batch_size": 256,
        "learning_rate": 0.004,
        "weight_decay": 0.1,
        "schedule": "linear",
    }

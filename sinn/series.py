"""From a series to examples a network can learn from, and back to its next value."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sinn.kernels.arrays import Array
from sinn.kernels.checks import finite, whole
from sinn.network import Model, NotFittedError
from sinn.training import Training


def _series(values: ArrayLike, least: int) -> Array:
    series = finite("series", values, float)
    if series.ndim != 1 or len(series) < least:
        raise ValueError(f"series must be flat, with at least {least} values, not of shape {series.shape}")
    return series


def windows(series: ArrayLike, width: int) -> tuple[Array, Array]:
    """Each run of `width` values (rows, width), and the value that followed it (rows,), oldest first."""
    values = _series(series, whole("width", width) + 1)
    return np.lib.stride_tricks.sliding_window_view(values[:-1], width), values[width:]


@dataclass(frozen=True)
class Scaler:
    """Shifts and stretches each column. Make it from training rows only, or the future leaks in."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """The scaler that gives these rows mean 0 and deviation 1. A constant column is only shifted."""
        rows = finite("values", values, float)
        if not len(rows):
            raise ValueError("a scaler needs at least one row")
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0))

    def transform(self, values: ArrayLike) -> Array:
        return np.asarray((np.asarray(values) - self.centre) / self.spread)

    def inverse_transform(self, values: ArrayLike) -> Array:
        return np.asarray(np.asarray(values) * self.spread + self.centre)


class SeriesForecaster:
    """Forecasts a series from as many past values as `model` has inputs.

    The model sees each window relative to its last value and learns the change that follows, so a trend can
    carry the series beyond anything seen in training.
    """

    def __init__(self, model: Model) -> None:
        if model.design.classifies or model.design.sizes[-1] != (2 if model.design.loss == "student_t" else 1):
            raise ValueError("a series needs a model that predicts one number")
        self.model, self.width = model, model.design.sizes[0]
        self._scalers: tuple[Scaler, Scaler] | None = None

    def fit(self, series: ArrayLike, **options: Any) -> Self:
        """Takes the options of the model's `fit`."""
        past, following = windows(series, self.width)
        x, y = past - past[:, -1:], following - past[:, -1]
        training = Training(**options)
        seen = training.training_rows(len(x))
        kept = self._scalers if training.warm_start else None
        inputs, changes = kept or (Scaler.of(x[:seen]), Scaler.of(y[:seen]))
        self.model.fit(inputs.transform(x), changes.transform(y), **options)
        self._scalers = inputs, changes
        return self

    def forecast(self, series: ArrayLike) -> float:
        """The value that follows `series`."""
        if self._scalers is None:
            raise NotFittedError("this SeriesForecaster is not fitted yet: call fit first")
        inputs, changes = self._scalers
        past = _series(series, self.width)[-self.width :]
        change = self.model.predict(inputs.transform([past - past[-1]])).flat[0]
        return float(past[-1] + changes.inverse_transform(change))

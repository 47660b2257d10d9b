"""This module turns a time series into examples that a network can learn from, and forecasts its next value."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sinn.kernels.arrays import Array
from sinn.kernels.checks import finite, whole
from sinn.network import Model, NotFittedError
from sinn.training import Training


def _checked_series(values: ArrayLike, least: int) -> Array:
    """Return `values` as a flat array of floats. Raises ValueError unless there are at least `least`, all finite."""
    series = finite("series", values, float)
    if series.ndim != 1 or len(series) < least:
        raise ValueError(f"series must be flat, with at least {least} values, not of shape {series.shape}")
    return series


def windows(series: ArrayLike, width: int) -> tuple[Array, Array]:
    """Return each run of `width` values (rows, width), and the value that followed each run (rows,), oldest first."""
    values = _checked_series(series, whole("width", width) + 1)
    return np.lib.stride_tricks.sliding_window_view(values[:-1], width), values[width:]


@dataclass(frozen=True)
class Scaler:
    """Standardises each column of a table. Make it from training rows only, or the future leaks in."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """Return the scaler that gives each column mean 0 and deviation 1. A constant column is only shifted."""
        rows = finite("values", values, float)
        if not len(rows):
            raise ValueError("a scaler needs at least one row")
        centre = rows.mean(axis=0)
        spread = rows.std(axis=0)
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0))

    def transform(self, values: ArrayLike) -> Array:
        """Return the values in standard units: less each column's centre, and divided by its spread."""
        return np.asarray((np.asarray(values) - self.centre) / self.spread)

    def inverse_transform(self, values: ArrayLike) -> Array:
        """Convert values in standard units back to the original units, which undoes `transform`."""
        return np.asarray(np.asarray(values) * self.spread + self.centre)


class SeriesForecaster:
    """Forecasts a series from as many past values as `model` has inputs.

    The model sees each window relative to its last value and learns the change that follows, so a trend can
    carry the series beyond anything seen in training.
    """

    def __init__(self, model: Model) -> None:
        """Wrap a model that predicts one number. Its number of inputs sets the width of the window."""
        if model.design.classifies or model.design.sizes[-1] != (2 if model.design.loss == "student_t" else 1):
            raise ValueError("a series needs a model that predicts one number")
        self.model = model
        self.width = model.design.sizes[0]
        self._scalers: tuple[Scaler, Scaler] | None = None

    def fit(self, series: ArrayLike, **options: Any) -> Self:
        """Train the model to predict each change in the series from the window of values before that change.

        `options` go to the model's `fit`. The scalers do not see the validation rows, and a warm start keeps them.
        """
        past, following = windows(series, self.width)
        x = past - past[:, -1:]
        y = following - past[:, -1]
        training = Training(**options)
        training_rows = training.training_rows(len(x))
        previous = self._scalers if training.warm_start else None
        input_scaler, change_scaler = previous or (Scaler.of(x[:training_rows]), Scaler.of(y[:training_rows]))
        self.model.fit(input_scaler.transform(x), change_scaler.transform(y), **options)
        self._scalers = input_scaler, change_scaler
        return self

    def forecast(self, series: ArrayLike) -> float:
        """Return the predicted next value of `series`."""
        if self._scalers is None:
            raise NotFittedError("this SeriesForecaster is not fitted yet: call fit first")
        input_scaler, change_scaler = self._scalers
        past = _checked_series(series, self.width)[-self.width :]
        change = self.model.predict(input_scaler.transform([past - past[-1]])).flat[0]
        return float(past[-1] + change_scaler.inverse_transform(change))

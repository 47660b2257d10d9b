"""The next close of every symbol on every bar, out of sample, with its uncertainty."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import unknown
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.features import Features, compute_features
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters
from strategies.forecasting.walk_forward import Estimates, Fit, walk_forward

NEEDS = "about 320 bars"


@dataclass(frozen=True, eq=False)
class Forecast:
    """Returns as read-only `time × symbol` arrays. Row t knows bars up to t; it is NaN where there is no forecast."""

    expected: Matrix  # from this close to the next
    scale: Matrix  # of the error in that: about three quarters of its standard deviation
    outlook: Matrix  # above the usual, from the next open over the horizon
    shape: Matrix  # time × LEVELS: the error's quantiles, in units of `scale`

    def last(self) -> "Forecast":
        """Only the newest row."""
        return Forecast(*(values[-1:] for values in vars(self).values()))

    def quantile(self, level: float) -> Matrix:
        """The return that the next close stays under with this chance: 0.05, 0.25, 0.5, 0.75 or 0.95."""
        if level not in LEVELS:
            raise unknown("level", str(level), map(str, LEVELS))
        return np.maximum(self.expected + self.scale * self.shape[:, [LEVELS.index(level)]], -0.99)


class _Cached(NamedTuple):
    hyperparameters: Hyperparameters
    bars: Bars
    fits: list[Fit]
    arrays: list[Matrix]  # the fields of `Forecast`


_memory: deque[_Cached] = deque(maxlen=4)


def forecast(bars: Bars, **hyperparameters: Any) -> Forecast:
    """Forecasts by an ensemble pooled over the members of `bars.universe` and refitted walk-forward.

    The keywords are `window`, `layers`, `horizon`, `members` and `seed`. Models are cached on disk and recent
    forecasts in memory, so the same bars with one more row cost only that row.
    """
    arrays = _forecasts(bars.universe, Hyperparameters(**hyperparameters))
    if bars.universe is not bars:
        columns = bars.columns_in_universe
        arrays = [*(values[:, columns] for values in arrays[:-1]), arrays[-1]]
    for values in arrays:
        values.flags.writeable = False
    return Forecast(*arrays)


def forget() -> None:
    """Drop the forecasts kept in memory."""
    _memory.clear()


def _forecasts(bars: Bars, hyperparameters: Hyperparameters) -> list[Matrix]:
    refits, widths = refit_rows(bars), [len(bars.symbols)] * len(Estimates._fields) + [len(LEVELS)]
    candidates = [
        (_rows_in_common(past.bars, bars), past) for past in _memory if past.hyperparameters == hyperparameters
    ]
    common, past = max(candidates, key=lambda each: each[0], default=(0, None))
    if past and common == len(bars):
        return [values[:common] for values in past.arrays]

    arrays = [np.full((len(bars), width), np.nan, order="F") for width in widths]
    if past and common > max(refits, default=0):
        fits = [fit for fit in past.fits if fit.row < common]
        for values, old in zip(arrays, past.arrays, strict=True):
            values[:common] = old[:common]
        if fits:
            features = compute_features(bars, hyperparameters.window, since=common)
            _write(arrays, fits[-1], features, fits[-1].estimate(features)[0])
    else:
        fits = []
        for fit, features, estimates in walk_forward(bars, hyperparameters, refits):
            fits.append(fit)
            _write(arrays, fit, features, estimates)
    if past and common == len(past.bars):  # superseded
        del _memory[next(i for i, each in enumerate(_memory) if each is past)]
    _memory.append(_Cached(hyperparameters, bars, fits, arrays))
    return arrays


def _write(arrays: list[Matrix], fit: Fit, features: Features, estimates: Estimates) -> None:
    for values, estimate in zip(arrays, estimates, strict=False):
        values[features.row, features.column] = estimate
    arrays[-1][features.row] = fit.error_quantiles


def _rows_in_common(a: Bars, b: Bars) -> int:
    """How many leading rows are the same, bit for bit."""
    rows = min(len(a), len(b))
    if a is b:
        return rows
    if (a.symbols, a.intraday, a.membership is None) != (b.symbols, b.intraday, b.membership is None):
        return 0
    differs = a.times.to_numpy()[:rows] != b.times.to_numpy()[:rows]
    if a.membership is not None:
        differs |= (a.members[:rows] != b.members[:rows]).any(axis=1)
    for name in ("open", "high", "low", "close", "volume"):
        unequal = getattr(a, name)[:rows].view(np.int64) != getattr(b, name)[:rows].view(np.int64)
        if unequal.any():
            differs |= unequal.any(axis=1)
    return int(differs.argmax()) if differs.any() else rows

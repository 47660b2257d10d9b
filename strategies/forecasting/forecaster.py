"""The next close of every symbol on every bar, out of sample, with its uncertainty."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import unknown
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.features import Rows, describe
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Settings
from strategies.forecasting.walk_forward import Estimates, Fit, walk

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


class _Remembered(NamedTuple):
    settings: Settings
    bars: Bars
    fits: list[Fit]
    arrays: list[Matrix]  # the fields of `Forecast`


_memory: deque[_Remembered] = deque(maxlen=4)


def forecast(bars: Bars, **settings: Any) -> Forecast:
    """Forecasts by an ensemble pooled over `bars.universe` and refitted walk-forward.

    The keywords are `window`, `layers`, `horizon`, `members` and `seed`. Models are cached on disk and recent
    forecasts in memory, so the same bars with one more row cost only that row.
    """
    arrays = _forecasts(bars.universe, Settings(**settings))
    if bars.universe is not bars:
        columns = bars.columns_in_universe
        arrays = [*(values[:, columns] for values in arrays[:-1]), arrays[-1]]
    for values in arrays:
        values.flags.writeable = False
    return Forecast(*arrays)


def forget() -> None:
    """Drop the forecasts kept in memory."""
    _memory.clear()


def _forecasts(bars: Bars, settings: Settings) -> list[Matrix]:
    refits, widths = refit_rows(bars), [len(bars.symbols)] * len(Estimates._fields) + [len(LEVELS)]
    candidates = [(_rows_in_common(past.bars, bars), past) for past in _memory if past.settings == settings]
    common, past = max(candidates, key=lambda each: each[0], default=(0, None))
    if past and common == len(bars):
        return [values[:common] for values in past.arrays]

    arrays = [np.full((len(bars), width), np.nan, order="F") for width in widths]
    if past and common > max(refits, default=0):
        fits = [fit for fit in past.fits if fit.row < common]
        for values, old in zip(arrays, past.arrays, strict=True):
            values[:common] = old[:common]
        if fits:
            rows = describe(bars, settings.window, since=common)
            _write(arrays, fits[-1], rows, fits[-1].estimate(rows)[0])
    else:
        fits = []
        for fit, rows, estimates in walk(bars, settings, refits) if refits else ():
            fits.append(fit)
            _write(arrays, fit, rows, estimates)
    if past and common == len(past.bars):  # superseded
        del _memory[next(i for i, each in enumerate(_memory) if each is past)]
    _memory.append(_Remembered(settings, bars, fits, arrays))
    return arrays


def _write(arrays: list[Matrix], fit: Fit, rows: Rows, estimates: Estimates) -> None:
    for values, estimate in zip(arrays, estimates, strict=False):
        values[rows.row, rows.column] = estimate
    arrays[-1][rows.row] = fit.error_quantiles


def _rows_in_common(a: Bars, b: Bars) -> int:
    """How many leading rows are the same, bit for bit."""
    rows = min(len(a), len(b))
    if a is b or (a.symbols, a.intraday) != (b.symbols, b.intraday):
        return rows if a is b else 0
    differs = a.times.to_numpy()[:rows] != b.times.to_numpy()[:rows]
    for name in ("open", "high", "low", "close", "volume"):
        unequal = getattr(a, name)[:rows].view(np.int64) != getattr(b, name)[:rows].view(np.int64)
        if unequal.any():
            differs |= unequal.any(axis=1)
    return int(differs.argmax()) if differs.any() else rows

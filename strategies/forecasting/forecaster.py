"""A later close of every symbol on every bar, out of sample, with its uncertainty."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError, unknown
from strategies.forecasting import pretrained
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.features import WARM_UP, Features
from strategies.forecasting.inputs import OwnFeatures, own_inputs
from strategies.forecasting.residuals import Market
from strategies.forecasting.training import Hyperparameters, Model
from strategies.forecasting.walk_forward import Estimates, Fit, Setup, walk_forward

NEEDS = f"{WARM_UP + 1} daily bars from 2001 on, or else about 320 bars"


@dataclass(frozen=True, eq=False)
class Forecast(Displayed):
    """Returns as read-only `time × symbol` arrays. Row t knows bars up to t; it is NaN where there is no forecast."""

    expected: Matrix  # from this close to the one `closes` bars later
    scale: Matrix  # of the error in that: about three quarters of its standard deviation
    outlook: Matrix  # above the usual, from the next open over the horizon
    hedged: Matrix  # the outlook, without its bets on industries and styles, and with less of one on the market
    shape: Matrix  # time × LEVELS: the error's quantiles, in units of `scale`
    bars: Bars | None = field(default=None, repr=False)  # what it was made for
    setup: Setup = field(default=Setup(Hyperparameters(), (), {}, None), repr=False)  # what it was made with
    fits: Sequence[Fit] = field(default=(), repr=False)

    @property
    def closes(self) -> int:
        """How many bars ahead `expected` and the quantiles look."""
        return self.setup.hyperparameters.closes

    def last(self) -> "Forecast":
        """Only the newest row."""
        arrays: dict[str, Any] = {name: each[-1:] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays, bars=None if self.bars is None else self.bars.rows(slice(-1, None)))

    def quantile(self, level: float) -> Matrix:
        """The return that the close stays under with this chance: 0.05, 0.25, 0.5, 0.75 or 0.95."""
        if level not in LEVELS:
            raise unknown("level", str(level), map(str, LEVELS))
        return np.maximum(self.expected + self.scale * self.shape[:, [LEVELS.index(level)]], -0.99)


class _Cached(NamedTuple):
    key: tuple[Any, ...]  # the setup, apart from the user's inputs
    bars: Bars
    setup: Setup
    fits: list[Fit]
    arrays: list[Matrix]  # those of `Forecast`


_memory: deque[_Cached] = deque(maxlen=4)


def forecast(
    bars: Bars,
    *,
    horizon: int | None = None,
    features: OwnFeatures | None = None,
    model: Model | None = None,
    **hyperparameters: Any,
) -> Forecast:
    """Forecasts by pretrained networks and by a model fitted walk-forward on the members of `bars.universe`.

    horizon: how many bars ahead. Without it, the forecast is of the next close and the outlook is over five bars.
    features: more inputs, as `{name: time × symbol array}` or a function of the bars that returns that.
    model: anything with `fit` and `predict`, in place of the networks.

    The other keywords are `window`, `layers`, `members`, `seed` and `networks`. Models are cached on disk and recent
    forecasts in memory, so the same bars with one more row cost only that row.
    """
    if horizon is not None:
        hyperparameters |= {"horizon": horizon, "closes": horizon}
    return forecast_with(bars, Hyperparameters(**hyperparameters), features, model)


def forecast_with(
    bars: Bars, hyperparameters: Hyperparameters, features: OwnFeatures | None = None, model: Model | None = None
) -> Forecast:
    """As `forecast`, with the outlook's horizon and the forecast's closes given apart."""
    if model is not None and (isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict"))):
        raise InputError(f"model must be an object with fit and predict, such as Ridge(), not {model!r}.")
    own = own_inputs(features, bars, hyperparameters.window)
    setup = Setup(hyperparameters, pretrained.load(hyperparameters.networks), own, model)
    fits, (*arrays, shape) = _forecasts(bars.universe, setup)
    if bars.universe is not bars:
        arrays = [values[:, bars.columns_in_universe] for values in arrays]
    for values in (*arrays, shape):
        values.flags.writeable = False
    expected, scale, outlook, hedged = arrays
    return Forecast(expected, scale, outlook, hedged, shape, bars, setup, fits)


def forget() -> None:
    """Drop the forecasts kept in memory."""
    _memory.clear()


def _forecasts(bars: Bars, setup: Setup) -> tuple[list[Fit], list[Matrix]]:
    key = (setup.hyperparameters, setup.networks, tuple(setup.own), cloudpickle.dumps(setup.model))
    candidates = [(_rows_in_common(past, bars, setup), past) for past in _memory if past.key == key]
    common, past = max(candidates, key=lambda each: each[0], default=(0, None))
    fits = [fit for fit in past.fits if fit.row < common] if past else []
    if past and common == len(bars):
        return fits, [values[:common] for values in past.arrays]

    arrays = [np.full((len(bars), width), np.nan, order="F") for width in [len(bars.symbols)] * 4 + [len(LEVELS)]]
    if past and common and [fit.row for fit in fits[-1:]] == setup.refits(bars)[-1:]:
        for values, old in zip(arrays, past.arrays, strict=True):
            values[:common] = old[:common]
        if fits:
            market = Market.of(bars, since=common)
            inputs = setup.inputs(market, since=common)
            _write(arrays, fits[-1], market, inputs.features, fits[-1].estimate(inputs)[0])
    else:
        fits, market = [], Market.of(bars)
        for fit, inputs, estimates in walk_forward(market, setup):
            fits.append(fit)
            _write(arrays, fit, market, inputs.features, estimates)
    if past and common == len(past.bars):  # superseded
        del _memory[next(i for i, each in enumerate(_memory) if each is past)]
    _memory.append(_Cached(key, bars, setup, fits, arrays))
    return fits, arrays


def _write(arrays: list[Matrix], fit: Fit, market: Market, features: Features, estimates: Estimates) -> None:
    for values, estimate in zip(arrays, (*estimates, market.hedge(estimates.outlook, features)), strict=False):
        values[features.row, features.column] = estimate
    arrays[-1][features.row] = fit.calibration.error_quantiles


def _rows_in_common(past: _Cached, b: Bars, setup: Setup) -> int:
    """How many leading rows are the same, bit for bit, in the bars and in the user's inputs."""
    a, rows = past.bars, min(len(past.bars), len(b))
    if (a.symbols, a.intraday, a.membership is None) != (b.symbols, b.intraday, b.membership is None):
        return 0
    pairs = [(past.setup.own[name], values) for name, values in setup.own.items()]
    differs = a.times.to_numpy()[:rows] != b.times.to_numpy()[:rows]
    if a is not b:
        pairs += [(getattr(a, name), getattr(b, name)) for name in ("open", "high", "low", "close", "volume")]
        if a.membership is not None:
            differs |= (a.members[:rows] != b.members[:rows]).any(axis=1)
    for old, new in pairs:
        unequal = old[:rows].view(np.int64) != new[:rows].view(np.int64)
        if unequal.any():
            differs |= unequal.any(axis=1)
    return int(differs.argmax()) if differs.any() else rows

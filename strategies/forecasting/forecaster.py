"""`forecast` predicts a later close of every symbol on every bar, out of sample, with its uncertainty.

Recent forecasts are cached in memory, so that the same bars with a few more rows cost only those rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeGuard

import cloudpickle
import numpy as np

from data.bars import Bars, Matrix
from data.history import VOLUME
from data.traded import frozen
from sinnbot_runtime import memory
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.forecasting import pretrained
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.inputs.batch import WARM_UP, Floats, Indexes, select
from strategies.forecasting.inputs.scanner import ModelInputs, Scanner
from strategies.forecasting.inputs.user_features import UserFeatures, standardise_features
from strategies.forecasting.schedule import spans
from strategies.forecasting.training import Hyperparameters, Regressor
from strategies.forecasting.walk_forward import Estimates, Fit, ForecastSetup, walk_forward

# the history that a forecast takes, for messages
HISTORY_NEEDED = f"{WARM_UP + 1} daily bars from 2001 on, or else about 320 bars"
MOST_CACHED = 4  # the most forecasts that are kept in memory
MOST_CACHED_CELLS = 2**25  # the most `time × symbol` cells in the cached forecasts, apart from the newest


@dataclass(frozen=True, eq=False)
class Forecast(Displayed):
    """Forecast returns, as read-only `time × symbol` arrays.

    Row t is computed from the bars up to t, and is NaN where there is no forecast.
    """

    # These are float32, to save memory. The properties below convert each to float64 when it is first read.
    stored: Estimates
    shape: Matrix  # time × LEVELS: the error's quantiles, in units of `scale`
    bars: Bars | None = field(default=None, repr=False)  # the bars that were forecast
    setup: ForecastSetup = field(default=ForecastSetup(Hyperparameters(), (), {}, None), repr=False)
    fits: Sequence[Fit] = field(default=(), repr=False)  # the models of each refit, oldest first

    @cached_property
    def expected(self) -> Matrix:
        """The expected return from each row's close to the close `closes` bars later."""
        return frozen(self.stored.expected)

    @cached_property
    def usual(self) -> Matrix:
        """The baseline for `expected`: the return that the mean return so far predicts, without any model."""
        return frozen(self.stored.usual)

    @cached_property
    def scale(self) -> Matrix:
        """The scale of the error in `expected`, which is about three quarters of the error's standard deviation."""
        return frozen(self.stored.scale)

    @cached_property
    def outlook(self) -> Matrix:
        """The expected return above the usual one, from the next open over the horizon. An order can earn this."""
        return frozen(self.stored.outlook)

    @cached_property
    def hedged(self) -> Matrix:
        """The `outlook` without its bets on industries and styles, and with a smaller bet on the whole market."""
        return frozen(self.stored.hedged)

    @property
    def closes(self) -> int:
        """How many bars ahead `expected` and the quantiles look."""
        return self.setup.hyperparameters.closes

    @property
    def horizon(self) -> int:
        """How many bars, from the next open, the `outlook` covers."""
        return self.setup.hyperparameters.horizon

    def part(self, rows: slice = slice(None), columns: slice | list[int] = slice(None)) -> "Forecast":
        """Return the forecast for only some rows or symbols. The result has no `bars`."""
        return replace(self, stored=select(self.stored, (rows, columns)), shape=self.shape[rows], bars=None)

    def at(self, row: Indexes, column: Indexes) -> "Forecast":
        """Return the forecast for the cells `(row[i], column[i])`, as arrays with one column and a row
        for each cell.
        """
        return replace(self, stored=select(self.stored, (row, column, None)), shape=self.shape[row], bars=None)

    def quantile(self, level: float) -> Matrix:
        """Return the return that the close stays under with probability `level`: 0.05, 0.25, 0.5, 0.75 or 0.95."""
        if level not in LEVELS:
            raise unknown_name_error("level", str(level), map(str, LEVELS))
        return np.maximum(self.expected + self.scale * self.shape[:, [LEVELS.index(level)]], -0.99)


@dataclass(eq=False)
class _CachedForecast:
    """A forecast of a whole universe, with the state that is needed to extend it to later bars."""

    key: tuple[Any, ...]  # equal for equal setups, apart from the values of the user's features
    bars: Bars
    setup: ForecastSetup
    fits: list[Fit]
    arrays: list[Floats]  # one for each field of `Estimates`, perhaps with spare rows at the end
    # This is positioned after the last row. Only the forecast that holds it may write to the spare rows.
    scanner: Scanner | None


_cache: list[_CachedForecast] = []


def is_forecast_of(made: object, bars: Bars) -> TypeGuard[Forecast]:
    """Return whether `made` is a forecast with a row for each of these bars, and a column for each symbol in order."""
    if not isinstance(made, Forecast) or made.stored.hedged.shape != bars.traded.shape:
        return False
    return made.bars is None or (made.bars.symbols == bars.symbols and made.bars.times.equals(bars.times))


def forecast(
    bars: Bars,
    *,
    horizon: int | None = None,
    features: UserFeatures | None = None,
    model: Regressor | None = None,
    **hyperparameters: Any,
) -> Forecast:
    """Return forecasts by a pretrained network that is fine-tuned walk-forward on the members of `bars.universe`.

    horizon: how many bars ahead. Without it, the forecast is of the next close and the outlook is over five bars.
    features: more inputs, as `{name: time × symbol array}` or a function of the bars that returns that.
    model: anything with `fit` and `predict`, in place of the network. The range is still the network's.

    The other keywords are `window`, `layers`, `members`, `seed` and `networks`. Models are cached on disk and recent
    forecasts in memory, so the same bars with one more row cost only that row.
    """
    if horizon is not None:
        hyperparameters |= {"horizon": horizon, "closes": horizon}
    return forecast_with(bars, Hyperparameters(**hyperparameters), features, model)


def forecast_with(
    bars: Bars, hyperparameters: Hyperparameters, features: UserFeatures | None = None, model: Regressor | None = None
) -> Forecast:
    """Return the forecast of these bars for a complete set of hyperparameters. See `forecast` for the rest.

    The built-in strategies call this, because it lets `horizon` and `closes` differ.
    """
    if model is not None and (isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict"))):
        raise InputError(f"model must be an object with fit and predict, such as Ridge(), not {model!r}.")
    user_features = standardise_features(features, bars, hyperparameters.window)
    setup = ForecastSetup(hyperparameters, pretrained.load(hyperparameters.networks), user_features, model)
    cached = _cached_or_computed(bars.universe, setup)
    columns = slice(None) if bars.universe is bars else bars.columns_in_universe
    arrays: list[Any] = [values[: len(bars), columns] for values in cached.arrays]
    fits = [fit for fit in cached.fits if fit.row < len(bars)]
    shape = np.full((len(bars), len(LEVELS)), np.nan)
    for fit, (begin, end) in zip(fits, spans([fit.row for fit in fits], len(bars)), strict=True):
        shape[begin:end] = fit.calibration.error_quantiles
    for values in (*arrays, shape):
        values.flags.writeable = False
    return Forecast(Estimates(*arrays), shape, bars, setup, fits)


def forget() -> None:
    """Drop the forecasts kept in memory."""
    _cache.clear()


def _cached_or_computed(bars: Bars, setup: ForecastSetup) -> _CachedForecast:
    """Return the forecast of a whole universe, reusing as much as possible of the forecasts cached in memory.

    A cached forecast that covers these bars is returned as it is. One that shares their first rows is extended if no
    refit has fallen due since. Otherwise the walk-forward starts from the first bar.
    """
    networks = setup.networks if pretrained.is_daily(bars) else ()  # A few first bars can pass for daily.
    key = (setup.hyperparameters, networks, tuple(setup.user_features), cloudpickle.dumps(setup.model))
    candidates = [(_rows_in_common(cached, bars, setup), cached) for cached in _cache if cached.key == key]
    common, previous = max(candidates, key=lambda each: each[0], default=(0, None))
    if previous and common == len(bars):
        return previous

    result = previous and _extend(previous, common, bars, setup)
    if not result:
        scanner = Scanner(bars, setup.hyperparameters.window)
        result = _CachedForecast(key, bars, setup, [], _nan_arrays(len(bars), bars), scanner)
        _write_estimates(result.arrays, walk_forward(bars, setup, scanner, result.fits))
        memory.release_freed_memory()

    _cache.append(result)
    while len(_cache) > MOST_CACHED or sum(each.arrays[0].size for each in _cache[:-1]) > MOST_CACHED_CELLS:
        del _cache[0]
    return result


def _extend(previous: _CachedForecast, common: int, bars: Bars, setup: ForecastSetup) -> _CachedForecast | None:
    """Return a forecast of `bars` that reuses the first `common` rows of a cached one, and computes only the rest.

    Return None if a model must be refitted after those rows. If `bars` has all the rows of `previous`, then `previous`
    is superseded: it leaves the cache, and its scanner and spare rows are taken over.
    """
    scanner = None
    if common == len(previous.bars):
        scanner = previous.scanner
        previous.scanner = None
        _cache[:] = [each for each in _cache if each is not previous]
    fits = [fit for fit in previous.fits if fit.row < common]
    if not fits or fits[-1].row != setup.refits(bars)[-1]:
        return None

    arrays = previous.arrays
    if not scanner or len(arrays[0]) < len(bars):
        arrays = _nan_arrays(len(bars) + len(bars) // 8, bars)  # The spare rows are for later extensions.
        for values, old in zip(arrays, previous.arrays, strict=True):
            values[:common] = old[:common]
    scanner = scanner or Scanner(bars, setup.hyperparameters.window)
    batches = scanner.scan(bars, setup.user_features, common)
    _write_estimates(arrays, ((inputs, fits[-1].estimate(inputs)) for inputs in batches))
    return _CachedForecast(previous.key, bars, setup, fits, arrays, scanner)


def _nan_arrays(rows: int, bars: Bars) -> list[Floats]:
    """Return an empty (NaN) `rows × symbol` array of float32 for each field of `Estimates`."""
    return [np.full((rows, len(bars.symbols)), np.nan, np.float32, order="F") for _ in Estimates._fields]


def _write_estimates(arrays: list[Floats], batches: Iterable[tuple[ModelInputs, Estimates]]) -> None:
    """Store each batch's estimates in the `time × symbol` arrays, at the rows and columns of the batch's inputs."""
    for inputs, estimates in batches:
        cells = inputs.column * len(arrays[0]) + inputs.row
        for values, estimate in zip(arrays, estimates, strict=True):
            values.ravel("F")[cells] = estimate


def _rows_in_common(cached: _CachedForecast, bars: Bars, setup: ForecastSetup) -> int:
    """Return how many leading rows of a cached forecast are still valid for these bars and this setup.

    A row is valid if its time, members, prices, volume and user's features are the same, bit for bit.
    """
    old_bars = cached.bars
    rows = min(len(old_bars), len(bars))
    if old_bars.symbols != bars.symbols or old_bars.intraday != bars.intraday:
        return 0
    if (old_bars.membership is None) != (bars.membership is None):
        return 0
    pairs = [(cached.setup.user_features[name], values) for name, values in setup.user_features.items()]
    differs = old_bars.times.to_numpy()[:rows] != bars.times.to_numpy()[:rows]
    if old_bars.membership is not bars.membership:
        differs |= (old_bars.members[:rows] != bars.members[:rows]).any(axis=1)
    if not bars.continues(old_bars):
        for name in ("open", "high", "low", "close"):
            pairs.append((getattr(old_bars.traded, name), getattr(bars.traded, name)))
        pairs += [(old_bars.close, bars.close), (old_bars.traded.adjusted(VOLUME), bars.traded.adjusted(VOLUME))]
    for old, new in pairs:
        unequal = old[:rows].view(np.int64) != new[:rows].view(np.int64)
        if unequal.any():
            differs |= unequal.any(axis=1)
    return int(differs.argmax()) if differs.any() else rows

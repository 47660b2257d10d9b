"""A later close of every symbol on every bar, out of sample, with its uncertainty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from data.bars import Bars, Matrix
from data.history import VOLUME
from data.traded import frozen
from sinnbot_runtime import memory
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError, unknown
from strategies.forecasting import pretrained
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.inputs.batch import WARM_UP, Floats, Indexes
from strategies.forecasting.inputs.own import OwnFeatures, own_inputs
from strategies.forecasting.inputs.scanner import Inputs, Scanner
from strategies.forecasting.schedule import spans
from strategies.forecasting.training import Hyperparameters, Model
from strategies.forecasting.walk_forward import Estimates, Fit, Setup, walk_forward

NEEDS = f"{WARM_UP + 1} daily bars from 2001 on, or else about 320 bars"
MOST_KEPT = 4  # forecasts in memory,
MOST_KEPT_CELLS = 2**25  # or fewer if they are large


@dataclass(frozen=True, eq=False)
class Forecast(Displayed):
    """Returns as read-only `time × symbol` arrays. Row t knows bars up to t; it is NaN where there is no forecast."""

    stored: Estimates  # in single precision, for a large market's sake. Each is widened when it is first read
    shape: Matrix  # time × LEVELS: the error's quantiles, in units of `scale`
    bars: Bars | None = field(default=None, repr=False)  # what it was made for
    setup: Setup = field(default=Setup(Hyperparameters(), (), {}, None), repr=False)  # what it was made with
    fits: Sequence[Fit] = field(default=(), repr=False)

    @cached_property
    def expected(self) -> Matrix:
        """From this close to the one `closes` bars later."""
        return frozen(self.stored.expected)

    @cached_property
    def usual(self) -> Matrix:
        """The same, before any model has its say."""
        return frozen(self.stored.usual)

    @cached_property
    def scale(self) -> Matrix:
        """Of the error in `expected`: about three quarters of its standard deviation."""
        return frozen(self.stored.scale)

    @cached_property
    def outlook(self) -> Matrix:
        """Above the usual, from the next open over the horizon."""
        return frozen(self.stored.outlook)

    @cached_property
    def hedged(self) -> Matrix:
        """The outlook, without its bets on industries and styles, and with less of one on the market."""
        return frozen(self.stored.hedged)

    @property
    def closes(self) -> int:
        """How many bars ahead `expected` and the quantiles look."""
        return self.setup.hyperparameters.closes

    def part(self, rows: slice = slice(None), columns: slice | list[int] = slice(None)) -> "Forecast":
        """Some rows or symbols, without their bars."""
        return replace(
            self, stored=Estimates._make(each[rows, columns] for each in self.stored), shape=self.shape[rows], bars=None
        )

    def at(self, row: Indexes, column: Indexes) -> "Forecast":
        """These cells, as the rows of one column."""
        stored = Estimates._make(each[row, column, None] for each in self.stored)
        return replace(self, stored=stored, shape=self.shape[row], bars=None)

    def quantile(self, level: float) -> Matrix:
        """The return that the close stays under with this chance: 0.05, 0.25, 0.5, 0.75 or 0.95."""
        if level not in LEVELS:
            raise unknown("level", str(level), map(str, LEVELS))
        return np.maximum(self.expected + self.scale * self.shape[:, [LEVELS.index(level)]], -0.99)


@dataclass(eq=False)
class _Kept:
    """A forecast of a whole universe."""

    key: tuple[Any, ...]  # the setup as it applies to these bars, apart from the user's inputs
    bars: Bars
    setup: Setup
    fits: list[Fit]
    arrays: list[Floats]  # those of `Estimates`, perhaps with spare rows
    scanner: Scanner | None  # after the last row. Whoever takes it may also write to the spare rows


_memory: list[_Kept] = []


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
    kept = _recalled_or_made(bars.universe, setup)
    columns = slice(None) if bars.universe is bars else bars.columns_in_universe
    arrays: list[Any] = [values[: len(bars), columns] for values in kept.arrays]
    fits, shape = [fit for fit in kept.fits if fit.row < len(bars)], np.full((len(bars), len(LEVELS)), np.nan)
    for fit, (begin, end) in zip(fits, spans([fit.row for fit in fits], len(bars)), strict=True):
        shape[begin:end] = fit.calibration.error_quantiles
    for values in (*arrays, shape):
        values.flags.writeable = False
    return Forecast(Estimates(*arrays), shape, bars, setup, fits)


def forget() -> None:
    """Drop the forecasts kept in memory."""
    _memory.clear()


def _recalled_or_made(bars: Bars, setup: Setup) -> _Kept:
    networks = setup.networks if pretrained.is_daily(bars) else ()  # a few first bars can pass for daily
    key = (setup.hyperparameters, networks, tuple(setup.own), cloudpickle.dumps(setup.model))
    candidates = [(_rows_in_common(past, bars, setup), past) for past in _memory if past.key == key]
    common, past = max(candidates, key=lambda each: each[0], default=(0, None))
    if past and common == len(bars):
        return past

    fits, scanner = [fit for fit in past.fits if fit.row < common] if past else [], None
    if past and common == len(past.bars):  # superseded
        scanner, past.scanner = past.scanner, None
        _memory[:] = [each for each in _memory if each is not past]
    if past and fits and fits[-1].row == setup.refits(bars)[-1]:
        if scanner and len(past.arrays[0]) >= len(bars):
            arrays = past.arrays
        else:
            arrays = _blank(len(bars) + len(bars) // 8, bars)
            for values, old in zip(arrays, past.arrays, strict=True):
                values[:common] = old[:common]
        scanner = scanner or Scanner(bars, setup.hyperparameters.window)
        _write(arrays, ((inputs, fits[-1].estimate(inputs)) for inputs in scanner.scan(bars, setup.own, common)))
    else:
        fits, arrays, scanner = [], _blank(len(bars), bars), Scanner(bars, setup.hyperparameters.window)
        _write(arrays, walk_forward(bars, setup, scanner, fits))
        memory.give_back()

    made = _Kept(key, bars, setup, fits, arrays, scanner)
    _memory.append(made)
    while len(_memory) > MOST_KEPT or sum(each.arrays[0].size for each in _memory[:-1]) > MOST_KEPT_CELLS:
        del _memory[0]
    return made


def _blank(rows: int, bars: Bars) -> list[Floats]:
    return [np.full((rows, len(bars.symbols)), np.nan, np.float32, order="F") for _ in Estimates._fields]


def _write(arrays: list[Floats], batches: Iterable[tuple[Inputs, Estimates]]) -> None:
    for inputs, estimates in batches:
        cells = inputs.column * len(arrays[0]) + inputs.row
        for values, estimate in zip(arrays, estimates, strict=True):
            values.ravel("F")[cells] = estimate


def _rows_in_common(past: _Kept, b: Bars, setup: Setup) -> int:
    """How many leading rows are the same, bit for bit, in the bars and in the user's inputs."""
    a, rows = past.bars, min(len(past.bars), len(b))
    if (a.symbols, a.intraday, a.membership is None) != (b.symbols, b.intraday, b.membership is None):
        return 0
    pairs = [(past.setup.own[name], values) for name, values in setup.own.items()]
    differs = a.times.to_numpy()[:rows] != b.times.to_numpy()[:rows]
    if a.membership is not b.membership:
        differs |= (a.members[:rows] != b.members[:rows]).any(axis=1)
    if not b.continues(a):
        pairs += [(getattr(a.traded, name), getattr(b.traded, name)) for name in ("open", "high", "low", "close")]
        pairs += [(a.close, b.close), (a.traded.adjusted(VOLUME), b.traded.adjusted(VOLUME))]
    for old, new in pairs:
        unequal = old[:rows].view(np.int64) != new[:rows].view(np.int64)
        if unequal.any():
            differs |= unequal.any(axis=1)
    return int(differs.argmax()) if differs.any() else rows

"""This module checks the features that a user gives to `forecast`, and standardises them as model inputs."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers
from strategies.forecasting.inputs.batch import LIMIT
from strategies.forecasting.inputs.scanner import meanings

UserFeatures = Mapping[str, ArrayLike] | Callable[[Bars], Mapping[str, ArrayLike]]


def standardise_features(given: UserFeatures | None, bars: Bars, window: int) -> dict[str, Matrix]:
    """Return the user's features as standardised `time × symbol` arrays over `bars.universe`, sorted by name.

    `given` maps names to arrays, or is a function of the bars that returns such a mapping. Raises InputError if it is
    neither, or reuses the name of a built-in input. `window` decides which names are built in.
    """
    if given is None:
        return {}
    if callable(given):
        bars = bars.universe
        given = given(bars)
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError("features must be {name: time × symbol array}, or a function of the bars that returns that.")
    if taken := given.keys() & meanings(window, ()).keys():
        raise InputError(f"features: {min(taken)} is the name of a built-in input. Choose another.")
    return {name: _standardised(_as_universe_array(name, given[name], bars), bars.universe) for name in sorted(given)}


def _as_universe_array(name: str, given: ArrayLike, bars: Bars) -> Matrix:
    """Return one of the user's features as a `time × symbol` array with a column for each symbol of the universe.

    `given` may be one number for each row, an array shaped like `bars` or their universe, or a DataFrame with symbols
    for columns. Symbols that it lacks get NaN. Anything else raises InputError.
    """
    universe = bars.universe
    index = getattr(given, "index", None)
    if isinstance(index, pd.DatetimeIndex) and not index.tz_localize(None).equals(bars.times):
        raise InputError(f"features: {name} has rows for other times than bars.times.")
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        if not set(given.columns) & set(universe.symbols) or not given.columns.is_unique:
            raise InputError(f"features: the columns of {name} must be symbols, each once.")
        given = given.reindex(columns=list(universe.symbols))
    values = as_numbers(given, f"features: {name} must be real numbers")
    if values.shape == (len(bars),):
        return np.broadcast_to(values[:, None], universe.traded.shape)
    if values.shape == universe.traded.shape:
        return values
    if values.shape != bars.traded.shape:
        raise InputError(
            f"features: {name} has shape {values.shape}, but must have {bars.traded.shape}, or one number for each bar."
        )
    wide = np.full(universe.traded.shape, np.nan)
    wide[:, bars.columns_in_universe] = values
    return wide


def _standardised(values: Matrix, bars: Bars) -> Matrix:
    """Return a feature as clipped z-scores, against the mean and deviation of all the members' values up to each row.

    No later row is used. A value that is missing, infinite or of a non-member becomes 0, which is the mean.
    """
    order = np.argsort(bars.symbols)
    counted = np.isfinite(values) & bars.members & ~np.isnan(bars.traded.close)
    row, place = np.nonzero(counted[:, order])
    cells = row, order[place]
    shifted = values[cells] - values[cells][:1]  # A large offset would swamp the variance.
    count, total, squares = (np.cumsum(np.bincount(row, shifted**power))[row] for power in range(3))
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    result = np.zeros(values.shape)
    result[cells] = np.divide(shifted - total / count, deviation, out=np.zeros(len(row)), where=deviation > 0)
    return np.clip(result, -LIMIT, LIMIT)

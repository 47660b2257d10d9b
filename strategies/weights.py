"""This module lets a DataFrame of weights that was computed beforehand be run as a strategy."""

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from data.history import TIME, some
from sinnbot_runtime.errors import InputError
from strategies.arrays import as_numbers

UNCHECKED = (
    "A DataFrame of weights cannot be checked for look-ahead: each row is trusted to use nothing after its own close."
)


class FixedWeights:
    """A strategy function that replays a DataFrame of weights, with dates as its index and symbols as its columns.

    Each row of weights stands until the next one. A symbol without a column is not held.
    """

    __name__ = "weights"

    def __init__(self, weights: pd.DataFrame | pd.Series) -> None:
        """Check the user's weights, sort them by time, and fill each NaN with the symbol's previous weight."""
        if not isinstance(weights.index, pd.DatetimeIndex) or weights.index.hasnans or weights.empty:
            raise InputError("A DataFrame of weights needs dates as its index and symbols as its columns.")
        if weights.index.has_duplicates:
            raise InputError(f"The weights have two rows for {weights.index[weights.index.duplicated()][0]}.")
        frame = pd.DataFrame(weights).sort_index()
        self.times = pd.DatetimeIndex(frame.index)
        self.symbols = list(map(str, frame.columns))
        if len(set(self.symbols)) < len(self.symbols):
            raise InputError("The weights have two columns for one symbol.")
        self.is_series = isinstance(weights, pd.Series)
        self.values = pd.DataFrame(as_numbers(frame, "Weights must be real numbers")).ffill().to_numpy()

    def __call__(self, bars: Bars) -> Matrix:
        """Return the weights as `time × symbol` targets for `bars`, with NaN before the first weights apply."""
        symbols = bars.symbols if self.is_series and len(bars.symbols) == 1 else self.symbols
        if unknown := [symbol for symbol in symbols if symbol not in bars.symbols]:
            raise InputError(f"There are weights for {some(unknown)}, but the symbols are {some(bars.symbols)}.")
        newest = np.searchsorted(self._effective_rows(bars), np.arange(len(bars)), "right") - 1
        targets = np.full(bars.traded.close.shape, np.nan, order="F")
        for symbol, weights in zip(symbols, self.values.T, strict=True):
            targets[:, bars.symbols.index(symbol)] = np.append(weights, np.nan)[newest]
        return targets

    def _effective_rows(self, bars: Bars) -> Matrix:
        """Return, for each row of weights, the first row of `bars` on which those weights may be used.

        Among intraday bars, weights that have only a date apply from the next day, because they may use that date's
        close.
        """
        wall_times = self.times.tz_localize(None)
        if not bars.intraday:
            return np.asarray(bars.timeline.times.searchsorted(wall_times.normalize().to_numpy().astype(TIME)))
        if wall_times.is_normalized:  # every time is midnight
            return np.asarray(bars.timeline.days.searchsorted(wall_times.to_numpy().astype(TIME), "right"))
        times = self.times.tz_convert(None) if self.times.tz and bars.timeline.in_utc else wall_times
        return np.asarray(bars.timeline.times.searchsorted(times.to_numpy().astype(TIME)))

"""Less of a really large result, so that its page stays small: fewer rows with the same outline, and fewer charts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_POINTS = 50_000  # on one chart's time axis: over two years of five-minute bars
MOST_CHARTS = 1000  # symbols that can each have a chart. With more, each chart would be too coarse to read
FEW_CHARTS = 50


def charted(symbols: Sequence[str]) -> Sequence[str]:
    """Those that get a chart of their own: all, or of very many only the first few."""
    return symbols if len(symbols) <= MOST_CHARTS else symbols[:FEW_CHARTS]


def downsample(curves: pd.DataFrame, most: int = MOST_POINTS) -> pd.DataFrame:
    """Whole rows, so that all lines share their dates and every value is exact. No peak or trough is lost."""
    if len(curves) <= most:
        return curves
    stretches = max(1, most // (4 * curves.shape[1]))
    rows = [_extremes(values, stretches) for values in curves.to_numpy(np.float64).T]
    return curves.iloc[np.unique(np.concatenate([[0, len(curves) - 1], *rows]))]


def _extremes(values: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The rows of the highest and the lowest value in each of `count` stretches."""
    width = -(-len(values) // count)
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    gaps, starts = np.isnan(stretches), np.arange(0, len(values), width)
    highest = starts + np.where(gaps, -np.inf, stretches).argmax(axis=1)
    lowest = starts + np.where(gaps, np.inf, stretches).argmin(axis=1)
    return np.concatenate([highest, lowest])


def note_on_thinning(shown: int, count: int) -> str:
    if shown == count:
        return ""
    return f" Drawn on {shown:,} of {count:,} bars, which include the highs and lows."

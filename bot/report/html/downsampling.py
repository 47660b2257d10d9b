"""These functions keep the page of a very large result small, by drawing fewer points and fewer charts."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_POINTS = 50_000  # the most on one chart's time axis, which is over two years of five-minute bars
MOST_CHARTS = 1000  # Up to this many symbols each get a chart. With more, the charts would be too coarse to read.
FEW_CHARTS = 50  # how many symbols get a chart when there are more than MOST_CHARTS


def symbols_to_chart(symbols: Sequence[str]) -> Sequence[str]:
    """Return the symbols that get a chart of their own: all of them, or only the first few if there are very many."""
    return symbols if len(symbols) <= MOST_CHARTS else symbols[:FEW_CHARTS]


def downsample(curves: pd.DataFrame, most: int = MOST_POINTS) -> pd.DataFrame:
    """Return about `most` rows of `curves` at most, chosen so that a chart of them keeps its outline.

    The first and last rows are kept, with the rows of each column's highest and lowest value in each stretch. Whole
    rows are kept, so that all lines share their dates and every value is exact.
    """
    if len(curves) <= most:
        return curves
    stretches = max(1, most // (4 * curves.shape[1]))
    rows = [_extremes(values, stretches) for values in curves.to_numpy(np.float64).T]
    return curves.iloc[np.unique(np.concatenate([[0, len(curves) - 1], *rows]))]


def _extremes(values: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Cut `values` into at most `count` equal stretches, and return the rows of each one's high and low."""
    width = math.ceil(len(values) / count)
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    gaps = np.isnan(stretches)
    starts = np.arange(0, len(values), width)
    highest = starts + np.where(gaps, -np.inf, stretches).argmax(axis=1)
    lowest = starts + np.where(gaps, np.inf, stretches).argmin(axis=1)
    return np.concatenate([highest, lowest])


def downsampling_note(shown: int, count: int) -> str:
    """Return a sentence to append to a chart's note if only `shown` of its `count` bars are drawn, or else ""."""
    if shown == count:
        return ""
    return f" Drawn on {shown:,} of {count:,} bars, which include the highs and lows."

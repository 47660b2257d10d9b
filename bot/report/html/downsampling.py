"""Fewer points for a chart, with the same outline."""

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 1200


def downsample(values: NDArray[np.float64], most: int = MOST_POINTS) -> NDArray[np.intp]:
    """The rows to draw: both ends, and the highest and lowest of each stretch, so that no peak or trough is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    width = -(-len(values) // (most // 2 - 1))
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    gaps, starts = np.isnan(stretches), np.arange(0, len(values), width)
    highest = starts + np.where(gaps, -np.inf, stretches).argmax(axis=1)
    lowest = starts + np.where(gaps, np.inf, stretches).argmin(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], highest, lowest]))

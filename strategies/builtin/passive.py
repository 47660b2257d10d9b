"""The strategies that take no view, and so serve as yardsticks."""

import numpy as np

from data.bars import Bars, Matrix


def hold(bars: Bars) -> Matrix:
    """Buy an equal share of each symbol once, and keep it."""
    return np.where(np.isnan(bars.close), np.nan, 1 / len(bars.symbols))

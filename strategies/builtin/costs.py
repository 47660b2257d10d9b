"""What a strategy can know beforehand about the cost of its orders."""

import numpy as np

from data.bars import Bars, Matrix
from strategies.constants import IMPACT
from strategies.eligibility import as_of_last_bar
from strategies.indicators.technical import ema

COST_BPS = 5.0
IMPACT_CASH = 100_000.0
VOLUME_BARS = 20


def trading_cost(bars: Bars, volatility: Matrix, cost_bps: float, order: Matrix) -> Matrix:
    """One side's cost, as a fraction: `cost_bps`, or if it is more, the impact of an order of this value."""
    least = np.full(bars.traded.shape, cost_bps * 1e-4, order="F")
    if not order.any():
        return least
    value = bars.traded.close * bars.traded.volume
    # The mean of the root's inverse, and not of the value: the quiet bars are the dear ones.
    thinness = ema(1 / np.sqrt(np.where(value > 0, value, np.nan)), VOLUME_BARS)
    return np.asarray(np.fmax(least, IMPACT * volatility * np.sqrt(order) * as_of_last_bar(thinness, thinness)))

"""The strategies that take no view, and so serve as yardsticks."""

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from strategies.context import request_rebalances
from strategies.eligibility import eligible, equal_share
from strategies.indicators.rebalancing import rebalance_rows


def hold(bars: Bars) -> Matrix:
    """Buy an equal share of each symbol once, and keep it."""
    return np.where(np.isnan(bars.close), np.nan, equal_share(bars))


def equal_weight(bars: Bars) -> Matrix:
    """Hold all members equally, and rebalance each quarter.

    In between, a leaver's share waits in cash for the next joiner, so the others need not trade. Only when
    there is no such share do they all make room.
    """
    rows = rebalance_rows(bars, "quarter")
    request_rebalances(bars, rows)
    held = eligible(bars)
    quarter = np.searchsorted(rows, np.arange(len(bars)), "right")
    places = pd.Series(held.sum(axis=1)).groupby(quarter).cummax().to_numpy()
    return np.asarray(held / np.maximum(places, 1)[:, None])

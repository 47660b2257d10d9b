"""Sizing by risk, and `vol-target`, the strategy that does nothing else."""

import numpy as np

from data.bars import Bars, Matrix
from data.timeline import day_numbers, periods_per_year
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import strategy
from strategies.eligibility import Mask, eligible, member_rows
from strategies.forecasting.features import QUIET, WARM_UP, Indexes
from strategies.forecasting.schedule import first_calendar
from strategies.indicators.cache import cached
from strategies.indicators.technical import ema, returns

BAND = 0.25
RISK = 0.2
MOST_SHARES = 3.0  # times an equal share, for any one symbol
DAYS_IN_SUM = 40  # for which a symbol without a bar keeps its share


@strategy(band=BAND, needs=f"{WARM_UP + 1} bars")
def vol_target(bars: Bars, risk: float = RISK) -> Matrix:
    """Hold less of a stock the more it swings: the network's sizing, without the network."""
    return size_by_risk(bars, 1.0, risk)


@cached
def recent_volatility(bars: Bars) -> Matrix:
    """Per bar, from the mean size of recent moves."""
    moves = np.abs(returns(bars.close))
    return 1.3 * (0.5 * ema(moves, 20) + 0.5 * ema(moves, WARM_UP)) + QUIET


def size_by_risk(bars: Bars, tilt: Matrix | float, risk: float) -> Matrix:
    """An equal share for a symbol whose yearly volatility is `risk`, times `tilt`; scaled down to at most 1 in all."""
    if not risk > 0:
        raise InputError(f"risk is a yearly volatility above 0, such as 0.2, not {risk:g}.")
    per_bar = risk / np.sqrt(bars_a_year(bars))
    shares = np.minimum(per_bar / recent_volatility(bars) * tilt, MOST_SHARES)
    counted = np.asfortranarray(eligible(bars, DAYS_IN_SUM))
    weights = np.empty(shares.shape, order="F")
    _share_out(by_symbol(shares), counted.T, np.argsort(bars.symbols), weights.T)
    return weights


def bars_a_year(bars: Bars) -> Matrix:
    """As far as it is known on each row: `bars.periods_per_year` would let later bars change earlier targets."""
    if not bars.intraday:
        return np.full((len(bars), 1), periods_per_year(bars.times[first_calendar(bars)]))
    days, counted = day_numbers(bars.times), member_rows(bars)
    rows_so_far = np.cumsum(counted)
    rows_before: Indexes = (rows_so_far - counted)[np.searchsorted(days, days)]
    days_before = np.searchsorted(np.unique(days[counted]), days)
    rows_a_day = np.where(days_before, rows_before / np.maximum(days_before, 1), np.maximum(rows_so_far, 1))
    return 252.0 * rows_a_day[:, None]


@compiled(nogil=True)
def _share_out(shares: Matrix, counted: Mask, by_name: Indexes, weights: Matrix) -> None:
    """A symbol that misses a bar keeps its place in the sum, so the others do not move for it."""
    total, count = np.zeros(shares.shape[1]), np.zeros(shares.shape[1])
    for symbol in by_name:
        last = np.nan
        for row in range(shares.shape[1]):
            if not np.isnan(shares[symbol, row]):
                last = shares[symbol, row]
            if counted[symbol, row] and not np.isnan(last):
                total[row] += last
                count[row] += 1
    for symbol in by_name:
        for row in range(shares.shape[1]):
            weights[symbol, row] = shares[symbol, row] * counted[symbol, row] / max(total[row], count[row], 1.0)

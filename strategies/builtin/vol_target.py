"""Sizing by risk, and `vol-target`, the strategy that does nothing else."""

import numpy as np

from data.bars import Bars, Matrix, day_numbers, periods_per_year
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import strategy
from strategies.forecasting.features import QUIET, WARM_UP, Indexes
from strategies.indicators.cache import cached
from strategies.indicators.technical import ema, returns

BAND = 0.25
RISK = 0.2
MOST_SHARES = 3.0  # times an equal share, for any one symbol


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
    per_bar = risk / np.sqrt(_bars_a_year(bars))
    shares = np.asfortranarray(np.minimum(per_bar / recent_volatility(bars) * tilt, MOST_SHARES))
    weights = np.empty(shares.shape, order="F")
    _share_out(by_symbol(shares), np.argsort(bars.symbols), weights.T)
    return weights


def _bars_a_year(bars: Bars) -> Matrix:
    """As far as it is known on each row: `bars.periods_per_year` would let later bars change earlier targets."""
    if not bars.intraday:
        return np.full((len(bars), 1), periods_per_year(bars.times[:WARM_UP]))
    days = day_numbers(bars.times)
    rows_before, days_before = np.searchsorted(days, days), np.cumsum(np.diff(days, prepend=days[0]) > 0)
    return 252.0 * np.where(days_before, rows_before / np.maximum(days_before, 1), np.arange(1, len(bars) + 1))[:, None]


@compiled(nogil=True)
def _share_out(shares: Matrix, by_name: Indexes, weights: Matrix) -> None:
    """A symbol that misses a bar keeps its place in the sum, so the others do not move for it."""
    total, count = np.zeros(shares.shape[1]), np.zeros(shares.shape[1])
    for symbol in by_name:
        last, age = 0.0, WARM_UP
        for row in range(shares.shape[1]):
            last, age = (last, age + 1) if np.isnan(shares[symbol, row]) else (shares[symbol, row], 0)
            if age < WARM_UP:
                total[row] += last
                count[row] += 1
    for symbol in by_name:
        for row in range(shares.shape[1]):
            weights[symbol, row] = shares[symbol, row] / max(total[row], count[row])

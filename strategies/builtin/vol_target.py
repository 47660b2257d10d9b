"""Sizing by risk, and `vol-target`, the strategy that does nothing else."""

from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from data.timeline import day_numbers, periods_per_year
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import strategy
from strategies.eligibility import Mask, eligible, member_rows
from strategies.forecasting.inputs.batch import QUIET, WARM_UP, Indexes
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
    return size_by_risk(bars, np.divide(1, recent_volatility(bars), order="F"), risk_of_a_bar(bars, risk))


@cached
def recent_volatility(bars: Bars) -> Matrix:
    """Per bar, from the mean size of recent moves."""
    volatility = np.empty(bars.traded.shape, order="F")
    for columns, group in bars.in_groups():
        moves = np.abs(returns(group.close))
        volatility[:, columns] = 1.3 * (0.5 * ema(moves, 20) + 0.5 * ema(moves, WARM_UP)) + QUIET
    return volatility


def size_by_risk(bars: Bars, shares: Matrix, risk: Matrix) -> Matrix:
    """From a tilt over the volatility, in place: that many equal shares if the volatility is that row's `risk`.

    The weights are scaled down to at most 1 in all.
    """
    shares *= risk
    np.minimum(shares, MOST_SHARES, out=shares)
    long, _, count = sides(bars, shares)
    shares *= eligible(bars, DAYS_IN_SUM)
    shares /= np.maximum(np.maximum(long, count), 1)
    return shares


def risk_of_a_bar(bars: Bars, risk: float) -> Matrix:
    if not risk > 0:
        raise InputError(f"risk is a yearly volatility above 0, such as 0.2, not {risk:g}.")
    return np.asarray(risk / np.sqrt(bars_a_year(bars)))


class Sides(NamedTuple):
    """For each row, as a column."""

    long: Matrix  # the sum of the positive values
    short: Matrix  # and the size of that of the negative ones
    symbols: Matrix  # how many have a value


def sides(bars: Bars, values: Matrix) -> Sides:
    """A symbol that misses a bar keeps its place in the sums, so the others do not move for it.

    They are added in order of name, so that the order of the symbols changes no bit.
    """
    sums, counted = np.zeros((3, len(bars))), np.asfortranarray(eligible(bars, DAYS_IN_SUM))
    _add_up(by_symbol(values), by_symbol(bars.traded.close), counted.T, np.argsort(bars.symbols), sums)
    return Sides(*sums[:, :, None])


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


@compiled(nogil=True, allocates=False)
def _add_up(values: Matrix, close: Matrix, counted: Mask, by_name: Indexes, sums: Matrix) -> None:
    for symbol in by_name:
        last = np.nan
        for row in range(values.shape[1]):
            if not np.isnan(close[symbol, row]):
                last = values[symbol, row]
            if counted[symbol, row] and not np.isnan(last):
                sums[0, row] += max(last, 0.0)
                sums[1, row] += max(-last, 0.0)
                sums[2, row] += 1

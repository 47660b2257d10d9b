"""This module sizes positions by their volatility, and defines `vol-target`, the strategy that does nothing else."""

from typing import NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from data.timeline import day_numbers, periods_per_year
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import strategy
from strategies.eligibility import Mask, eligible, member_rows
from strategies.forecasting.inputs.batch import LEAST_VOLATILITY, WARM_UP, Indexes
from strategies.forecasting.schedule import first_member_rows
from strategies.indicators.cache import cached
from strategies.indicators.technical import ema, returns

BAND = 0.25
RISK = 0.2
MAX_EQUAL_SHARES = 3.0  # no symbol gets more than this many times an equal share
DAYS_COUNTED = 40  # a symbol without a bar keeps its share of the account for this many dates


@strategy(band=BAND, needs=f"{WARM_UP + 1} bars")
def vol_target(bars: Bars, risk: float = RISK) -> Matrix:
    """Hold less of a stock the more it swings: the network's sizing, without the network.

    A stock whose yearly volatility is `risk` gets an equal share, and one that is twice as volatile gets half of that.
    No stock gets more than three equal shares, and the weights sum to at most 1.
    """
    return size_by_risk(bars, np.divide(1, recent_volatility(bars), order="F"), risk_per_bar(bars, risk))


@cached
def recent_volatility(bars: Bars) -> Matrix:
    """Estimate each symbol's volatility per bar from a fast and a slow average of its absolute returns.

    The result is `time × symbol`. The factor 1.3 converts a mean absolute return to about a standard deviation, and
    `LEAST_VOLATILITY` keeps the result above 0.
    """
    volatility = np.empty(bars.traded.shape, order="F")
    for columns, group in bars.in_groups():
        moves = np.abs(returns(group.close))
        volatility[:, columns] = 1.3 * (0.5 * ema(moves, 20) + 0.5 * ema(moves, WARM_UP)) + LEAST_VOLATILITY
    return volatility


def size_by_risk(bars: Bars, weights: Matrix, risk: Matrix) -> Matrix:
    """Convert `weights` in place from a multiplier over each symbol's volatility to long-only targets, and return them.

    `risk` is the wanted volatility per bar, as a column. A symbol with that volatility and a multiplier of 1 gets an
    equal share. Each weight is capped, and a row that would sum to more than 1 is scaled down.
    """
    weights *= risk
    np.minimum(weights, MAX_EQUAL_SHARES, out=weights)
    long, _, count = side_totals(bars, weights)
    weights *= eligible(bars, DAYS_COUNTED)
    weights /= np.maximum(np.maximum(long, count), 1)
    return weights


def risk_per_bar(bars: Bars, risk: float) -> Matrix:
    """Convert the yearly volatility `risk` to a volatility per bar, as a column with one value for each row."""
    if not risk > 0:
        raise InputError(f"risk is a yearly volatility above 0, such as 0.2, not {risk:g}.")
    return np.asarray(risk / np.sqrt(_bars_per_year(bars)))


class SideTotals(NamedTuple):
    """Totals over the symbols of a `time × symbol` array. Each field is a column with one value for each row."""

    long: Matrix  # the sum of the positive values
    short: Matrix  # the sum of the negative values, as a positive number
    symbols: Matrix  # the number of symbols that have a value


def side_totals(bars: Bars, values: Matrix) -> SideTotals:
    """Return, for each row of `values`, the sum of the positive values, that of the negative ones, and their count.

    Only eligible symbols count. One that misses a bar counts with its last value, so that the other symbols' weights do
    not move because of the gap. Symbols are added in order of name, so that the order of columns changes no bit.
    """
    sums = np.zeros((3, len(bars)))
    counted = np.asfortranarray(eligible(bars, DAYS_COUNTED))
    _add_side_totals(by_symbol(values), by_symbol(bars.traded.close), counted.T, np.argsort(bars.symbols), sums)
    return SideTotals(*sums[:, :, None])


def _bars_per_year(bars: Bars) -> Matrix:
    """Return the number of bars in a year, as far as it is known on each row, as a column.

    `bars.periods_per_year` is measured on all the bars, and so would let later bars change earlier targets. For
    intraday bars the estimate is 252 times the mean number of rows on the days before.
    """
    if not bars.intraday:
        return np.full((len(bars), 1), periods_per_year(bars.times[first_member_rows(bars)]))
    days = day_numbers(bars.times)
    counted = member_rows(bars)
    rows_so_far = np.cumsum(counted)
    rows_before: Indexes = (rows_so_far - counted)[np.searchsorted(days, days)]
    days_before = np.searchsorted(np.unique(days[counted]), days)
    rows_a_day = np.where(days_before, rows_before / np.maximum(days_before, 1), np.maximum(rows_so_far, 1))
    return 252.0 * rows_a_day[:, None]


@compiled(nogil=True, allocates=False)
def _add_side_totals(values: Matrix, close: Matrix, counted: Mask, by_name: Indexes, sums: Matrix) -> None:
    """Add each `counted` symbol's values to the three rows of `sums`: the long total, the short total and the count.

    The inputs are `symbol × time`, and `by_name` is the order in which to add the symbols. Where `close` is NaN, a
    symbol counts with the value from its last bar.
    """
    long, short, count = sums[0], sums[1], sums[2]
    for symbol in by_name:
        last = np.nan
        for row in range(values.shape[1]):
            if not np.isnan(close[symbol, row]):
                last = values[symbol, row]
            if counted[symbol, row] and not np.isnan(last):
                long[row] += max(last, 0.0)
                short[row] += max(-last, 0.0)
                count[row] += 1

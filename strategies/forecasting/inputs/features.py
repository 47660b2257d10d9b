"""This module computes the inputs that describe a symbol's recent history, in units of its own volatility.

The market's inputs are the members' means of some of these.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.forecasting.inputs.batch import (
    LEAST_VOLATILITY,
    LIMIT,
    Batch,
    DescribedColumn,
    Floats,
    RowGroups,
    log_ratio,
    update_average,
)


class Input(DescribedColumn):
    """The inputs that describe one symbol's recent history. These are the first columns of the table of inputs."""

    RETURN = "the return from the last close to this one"
    GAP = "the return from the last close to this open"
    ABSOLUTE_RETURN = "the size of this bar's return, less its usual size"
    RANGE_TREND = "the true range of the last 4 bars against that of the last 30"
    VOLATILITY_TREND = "the volatility of the last 15 bars against that of the last 300"
    RELATIVE_VOLUME = "this bar's volume against that of the last 40"
    RETURN_5 = "the return over 5 bars"
    RETURN_10 = "the return over 10 bars"
    RETURN_21 = "the return over 21 bars"
    RETURN_63 = "the return over 63 bars"
    RETURN_126 = "the return over 126 bars"
    RETURN_252 = "the return over 252 bars"
    PREVIOUS_GAP = "the gap of the bar before"
    RELATIVE_RANGE = "this bar's true range against that of the last 30"
    CLOSE_LOCATION = "how far the close is above the middle of the bar"
    FAST_VOLATILITY = "the volatility of the last 4 bars against the usual"
    SLOW_VOLATILITY = "the volatility of the last 60 bars against the usual"
    RANGE_TO_VOLATILITY = "the true range of the last 30 bars against the volatility"
    VOLUME_TREND = "the volume of the last 4 bars against that of the last 40"
    DOWNSIDE = "the mean fall of the last 15 bars"
    MEAN_GAP = "the mean gap of the last 60 bars"
    SHOCK_QUARTER_AGO = "the shock (range times volume) a quarter before the next bar; intraday, a day before"
    SHOCK_YEAR_AGO = "the shock a year before the next bar; intraday, a week before"
    PEAK_SHOCK_QUARTER_AGO = "the largest shock of the six bars around a quarter ago; intraday, a day ago"
    PEAK_SHOCK_YEAR_AGO = "the largest shock of the three bars around a year ago; intraday, a week ago"
    PEAK_SHOCK_RECENT = "the largest shock of the last 21 bars"


SPANS = (5, 10, 21, 63, 126, 252)  # of RETURN_5 to RETURN_252
AVERAGED = [  # the market's inputs are the means of these over the members
    Input.RETURN,
    Input.GAP,
    Input.ABSOLUTE_RETURN,
    Input.RANGE_TREND,
    Input.VOLATILITY_TREND,
    Input.RELATIVE_VOLUME,
    Input.RETURN_5,
    Input.RETURN_21,
]
MARKET = slice(len(Input), len(Input) + len(AVERAGED))  # the columns of the market's inputs
MEANINGS = Input.meanings() | {f"market_{each.name.lower()}": f"members' mean of {each.meaning}" for each in AVERAGED}
DAY = 86_400  # seconds

_SIZES = ("fast", "medium", "slow", "long_run")  # the mean size of a return, over four spans
_LEVELS = (*_SIZES, "fast_range", "slow_range", "fast_volume", "slow_volume", "downside", "mean_gap", "gap")
# Each symbol's state holds its running averages, and the numbers of its bars from a quarter and a year ago.
_STATE = np.dtype([*((name, "f8") for name in _LEVELS), ("quarter", "i8"), ("year", "i8")])
_PAST_BAR = np.dtype([("close", "f8"), ("shock", "f8"), ("seconds", "i8")])


class RecentHistory:
    """Computes the columns of `Input`, from each symbol's running averages and a ring buffer of its last bars."""

    def __init__(self, symbols: int, intraday: bool) -> None:
        """Start with no history, for a market with this many symbols."""
        # Volatility recurs on a schedule: with earnings each quarter and year, or at the same time of day and week.
        self._cycles = (DAY, 7 * DAY) if intraday else (91 * DAY, 364 * DAY)
        self._states = np.zeros(symbols, _STATE)
        self._rings = np.zeros((symbols, 256), _PAST_BAR)

    def make_room(self, seconds: NDArray[np.int64], first: int) -> None:
        """Widen the ring buffers until they can hold a whole long cycle of bars: a year, or a week for intraday bars.

        `seconds` has the time of every row, and `first` is the first row that is still to be read.
        """
        reach = np.arange(first, len(seconds)) - np.searchsorted(seconds, seconds[first:] - self._cycles[1], "right")
        while self._rings.shape[1] < reach.max(initial=0) + 4:
            self._rings = np.hstack([self._rings, self._rings])  # Bar n is still at n modulo the width.

    def compute(self, batch: Batch, table: Floats, window: int) -> Matrix:
        """Take in a batch of bars, fill in the `Input` columns of `table`, and return each table row's volatility.

        The last `window` columns of `table` receive the returns of the bars before the latest, one column for each.
        """
        volatility = np.empty(len(table))
        _compute_inputs(batch, self._cycles, self._states, self._rings, table, window, volatility)
        return volatility


def add_market(table: Floats, rows: RowGroups) -> None:
    """Fill in the market's columns of the table of inputs: the means over each row's members of the AVERAGED inputs."""
    table[:, MARKET] = rows.mean(np.clip(table.T[AVERAGED], -LIMIT, LIMIT)).T


@compiled(nogil=True, allocates=False)
def _compute_inputs(
    batch: Batch, cycles: tuple[int, int], states: Any, rings: Any, table: Floats, window: int, volatility: Matrix
) -> None:
    """Update each symbol's running averages and ring buffer with a batch of bars, and compute the `Input` columns.

    For each bar that is to be forecast, this writes a row of `table`, which ends in `window` earlier returns, and the
    `volatility` that is their unit. The constants bring each input to about mean 0 and deviation 1. `cycles` holds the
    two intervals, in seconds, after which a shock tends to recur.
    """
    for i in batch.by_symbol:
        state = states[batch.place[i]]
        ring = rings[batch.place[i]]
        n = batch.age[i]
        price = batch.close[i]
        now = _ring_bar(ring, n)
        last_close = _ring_bar(ring, n - 1).close
        now.close = price
        now.seconds = batch.seconds[i]
        if n == 0:
            continue
        last_gap = state.gap
        state.gap = batch.open[i] / last_close - 1
        change = price / last_close - 1
        true_range = (max(batch.high[i], last_close) - min(batch.low[i], last_close)) / last_close
        volume = batch.volume[i] if batch.volume[i] > 0 else state.slow_volume
        relative_range = true_range / state.slow_range if state.slow_range else 1.0
        now.shock = relative_range * (volume / state.slow_volume if state.slow_volume else 1.0)
        size = min(abs(change), 1.0)
        state.fast = update_average(state.fast, size, 4, n)
        state.medium = update_average(state.medium, size, 15, n)
        state.slow = update_average(state.slow, size, 60, n)
        state.long_run = update_average(state.long_run, size, 300, n)
        state.downside = update_average(state.downside, max(-change, 0.0), 15, n)
        state.fast_range = update_average(state.fast_range, true_range, 4, n)
        state.slow_range = update_average(state.slow_range, true_range, 30, n)
        state.fast_volume = update_average(state.fast_volume, volume, 4, n)
        state.slow_volume = update_average(state.slow_volume, volume, 40, n)
        state.mean_gap = update_average(state.mean_gap, state.gap, 60, n)
        state.quarter = _first_after(ring, state.quarter, now.seconds - cycles[0])
        state.year = _first_after(ring, state.year, now.seconds - cycles[1])
        table_row = batch.table_row[i]
        if table_row < 0:
            continue

        unit = volatility[table_row] = max(
            0.7 * state.medium + 0.45 * state.slow + 0.15 * state.long_run, LEAST_VOLATILITY
        )
        x = table[table_row]
        per_unit = 1 / unit
        x[Input.RETURN] = change * per_unit
        x[Input.GAP] = state.gap * per_unit
        x[Input.ABSOLUTE_RETURN] = min(abs(change) * per_unit, LIMIT) - 0.8
        x[Input.RANGE_TREND] = log_ratio(state.fast_range, state.slow_range) * 3
        x[Input.VOLATILITY_TREND] = log_ratio(state.medium, state.long_run) * 3
        x[Input.RELATIVE_VOLUME] = log_ratio(volume, state.slow_volume) * 2
        for k in range(len(SPANS)):
            earlier = _ring_bar(ring, n - SPANS[k]).close
            x[Input.RETURN_5 + k] = 2 * (price - earlier) / (price + earlier) * per_unit / np.sqrt(min(SPANS[k], n))
        x[Input.PREVIOUS_GAP] = last_gap * per_unit
        x[Input.RELATIVE_RANGE] = log_ratio(true_range, state.slow_range) * 2
        x[Input.CLOSE_LOCATION] = (2 * price - batch.high[i] - batch.low[i]) / price * per_unit
        x[Input.FAST_VOLATILITY] = log_ratio(state.fast, unit) * 2
        x[Input.SLOW_VOLATILITY] = log_ratio(state.slow, unit) * 4
        x[Input.RANGE_TO_VOLATILITY] = log_ratio(state.slow_range, 1.6 * unit) * 3
        x[Input.VOLUME_TREND] = log_ratio(state.fast_volume, state.slow_volume) * 3
        x[Input.DOWNSIDE] = state.downside * per_unit * 5 - 2
        x[Input.MEAN_GAP] = state.mean_gap * per_unit * 10
        x[Input.SHOCK_QUARTER_AGO] = log_ratio(_ring_bar(ring, state.quarter).shock, 1.0)
        x[Input.SHOCK_YEAR_AGO] = log_ratio(_ring_bar(ring, state.year).shock, 1.0)
        peak_shock = _largest_shock(ring, state.quarter - 2, min(state.quarter + 3, n))
        x[Input.PEAK_SHOCK_QUARTER_AGO] = log_ratio(peak_shock, 2.0)
        x[Input.PEAK_SHOCK_YEAR_AGO] = log_ratio(_largest_shock(ring, state.year - 1, min(state.year + 1, n)), 2.0)
        x[Input.PEAK_SHOCK_RECENT] = log_ratio(_largest_shock(ring, n - 20, n), 3.0)
        for back in range(window):
            growth = _ring_bar(ring, n - 1 - back).close / _ring_bar(ring, n - 2 - back).close
            x[len(x) - window + back] = (growth - 1) * per_unit


@inlined
def _ring_bar(ring: Any, n: int) -> Any:
    """Return a symbol's bar number n from its ring buffer, whose length is a power of two. A negative n gives bar 0."""
    return ring[max(n, 0) & (len(ring) - 1)]


@inlined
def _first_after(ring: Any, n: int, seconds: int) -> int:
    """Return the number of a symbol's first bar that is later than the time `seconds`, searching from bar n on."""
    while _ring_bar(ring, n).seconds <= seconds:
        n += 1
    return n


@inlined
def _largest_shock(ring: Any, first: int, last: int) -> float:
    """Return the largest shock (relative range times relative volume) of a symbol's bars `first` to `last`."""
    largest = 0.0
    for n in range(first, last + 1):
        largest = max(largest, _ring_bar(ring, n).shock)
    return largest

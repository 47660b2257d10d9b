"""The inputs that describe a symbol's recent history in units of its own volatility, and the market's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.forecasting.inputs.batch import LIMIT, QUIET, Batch, Described, Floats, Rows, log_ratio, toward


class Input(Described):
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
MARKET = slice(len(Input), len(Input) + len(AVERAGED))
MEANINGS = Input.meanings() | {f"market_{each.name.lower()}": f"members' mean of {each.meaning}" for each in AVERAGED}
DAY = 86_400

_SIZES = ("fast", "medium", "slow", "long_run")  # the mean size of a return, over four spans
_LEVELS = (*_SIZES, "fast_range", "slow_range", "fast_volume", "slow_volume", "downside", "mean_gap", "gap")
_STATE = np.dtype([*((name, "f8") for name in _LEVELS), ("quarter", "i8"), ("year", "i8")])
_PAST_BAR = np.dtype([("close", "f8"), ("shock", "f8"), ("seconds", "i8")])


class Features:
    """What is remembered of each symbol: running averages, and a ring of its last bars."""

    def __init__(self, symbols: int, intraday: bool) -> None:
        # Volatility returns on a schedule: with earnings each quarter and year, or at the same time of day.
        self._cycles = (DAY, 7 * DAY) if intraday else (91 * DAY, 364 * DAY)
        self._states, self._rings = np.zeros(symbols, _STATE), np.zeros((symbols, 256), _PAST_BAR)

    def make_room(self, seconds: NDArray[np.int64], first: int) -> None:
        """For as many bars as a cycle holds, on the rows from `first` on of those that have these times."""
        reach = np.arange(first, len(seconds)) - np.searchsorted(seconds, seconds[first:] - self._cycles[1], "right")
        while self._rings.shape[1] < reach.max(initial=0) + 4:
            self._rings = np.hstack([self._rings, self._rings])  # bar n is at n modulo the width, as before

    def describe(self, batch: Batch, table: Floats, window: Floats) -> Matrix:
        """Fill in the columns of `Input` and the returns before the last, and return the volatility of a bar."""
        volatility = np.empty(len(table))
        _describe(batch, self._cycles, self._states, self._rings, table, window, volatility)
        return volatility


def add_market(table: Floats, rows: Rows) -> None:
    table[:, MARKET] = rows.mean(np.clip(table.T[AVERAGED], -LIMIT, LIMIT)).T


@compiled(nogil=True, allocates=False)
def _describe(
    batch: Batch, cycles: tuple[int, int], states: Any, rings: Any, table: Floats, window: Floats, volatility: Matrix
) -> None:
    for i in batch.by_symbol:
        s, ring, n, price = states[batch.place[i]], rings[batch.place[i]], batch.age[i], batch.close[i]
        now, last = _bar(ring, n), _bar(ring, n - 1).close
        now.close, now.seconds = price, batch.seconds[i]
        if n == 0:
            continue
        last_gap, s.gap, change = s.gap, batch.open[i] / last - 1, price / last - 1
        true_range = (max(batch.high[i], last) - min(batch.low[i], last)) / last
        volume = batch.volume[i] if batch.volume[i] > 0 else s.slow_volume
        relative_range = true_range / s.slow_range if s.slow_range else 1.0
        now.shock = relative_range * (volume / s.slow_volume if s.slow_volume else 1.0)
        size = min(abs(change), 1.0)
        s.fast, s.medium = toward(s.fast, size, 4, n), toward(s.medium, size, 15, n)
        s.slow, s.long_run = toward(s.slow, size, 60, n), toward(s.long_run, size, 300, n)
        s.downside = toward(s.downside, max(-change, 0.0), 15, n)
        s.fast_range, s.slow_range = toward(s.fast_range, true_range, 4, n), toward(s.slow_range, true_range, 30, n)
        s.fast_volume, s.slow_volume = toward(s.fast_volume, volume, 4, n), toward(s.slow_volume, volume, 40, n)
        s.mean_gap = toward(s.mean_gap, s.gap, 60, n)
        s.quarter = _first_after(ring, s.quarter, now.seconds - cycles[0])
        s.year = _first_after(ring, s.year, now.seconds - cycles[1])
        slot = batch.slot[i]
        if slot < 0:
            continue

        unit = volatility[slot] = max(0.7 * s.medium + 0.45 * s.slow + 0.15 * s.long_run, QUIET)
        x, per_unit = table[slot], 1 / unit
        x[Input.RETURN] = change * per_unit
        x[Input.GAP] = s.gap * per_unit
        x[Input.ABSOLUTE_RETURN] = min(abs(change) * per_unit, LIMIT) - 0.8
        x[Input.RANGE_TREND] = log_ratio(s.fast_range, s.slow_range) * 3
        x[Input.VOLATILITY_TREND] = log_ratio(s.medium, s.long_run) * 3
        x[Input.RELATIVE_VOLUME] = log_ratio(volume, s.slow_volume) * 2
        for k in range(len(SPANS)):
            earlier = _bar(ring, n - SPANS[k]).close
            x[Input.RETURN_5 + k] = 2 * (price - earlier) / (price + earlier) * per_unit / np.sqrt(min(SPANS[k], n))
        x[Input.PREVIOUS_GAP] = last_gap * per_unit
        x[Input.RELATIVE_RANGE] = log_ratio(true_range, s.slow_range) * 2
        x[Input.CLOSE_LOCATION] = (2 * price - batch.high[i] - batch.low[i]) / price * per_unit
        x[Input.FAST_VOLATILITY] = log_ratio(s.fast, unit) * 2
        x[Input.SLOW_VOLATILITY] = log_ratio(s.slow, unit) * 4
        x[Input.RANGE_TO_VOLATILITY] = log_ratio(s.slow_range, 1.6 * unit) * 3
        x[Input.VOLUME_TREND] = log_ratio(s.fast_volume, s.slow_volume) * 3
        x[Input.DOWNSIDE] = s.downside * per_unit * 5 - 2
        x[Input.MEAN_GAP] = s.mean_gap * per_unit * 10
        x[Input.SHOCK_QUARTER_AGO] = log_ratio(_bar(ring, s.quarter).shock, 1.0)
        x[Input.SHOCK_YEAR_AGO] = log_ratio(_bar(ring, s.year).shock, 1.0)
        x[Input.PEAK_SHOCK_QUARTER_AGO] = log_ratio(_largest_shock(ring, s.quarter - 2, min(s.quarter + 3, n)), 2.0)
        x[Input.PEAK_SHOCK_YEAR_AGO] = log_ratio(_largest_shock(ring, s.year - 1, min(s.year + 1, n)), 2.0)
        x[Input.PEAK_SHOCK_RECENT] = log_ratio(_largest_shock(ring, n - 20, n), 3.0)
        for back in range(window.shape[1]):
            window[slot, back] = (_bar(ring, n - 1 - back).close / _bar(ring, n - 2 - back).close - 1) * per_unit


@inlined
def _bar(ring: Any, n: int) -> Any:
    """A symbol's bar number n. Its first stands for those before."""
    return ring[max(n, 0) & (len(ring) - 1)]


@inlined
def _first_after(ring: Any, n: int, seconds: int) -> int:
    while _bar(ring, n).seconds <= seconds:
        n += 1
    return n


@inlined
def _largest_shock(ring: Any, first: int, last: int) -> float:
    largest = 0.0
    for n in range(first, last + 1):
        largest = max(largest, _bar(ring, n).shock)
    return largest

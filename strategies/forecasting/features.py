"""What the network sees: each symbol's recent history in units of its own volatility, and the market's.

Every number for a bar comes from one forward pass over that bar and earlier ones, so it has the same
bits however many bars follow.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined


class Input(IntEnum):
    """The columns about the symbol itself. After them come the market's, and then the last returns one by one."""

    RETURN = 0  # from the last close to this one
    GAP = auto()  # from the last close to this open
    ABSOLUTE_RETURN = auto()  # the size of this return, less its usual size
    RANGE_TREND = auto()  # the true range of the last 4 bars against that of the last 30
    VOLATILITY_TREND = auto()  # the volatility of the last 15 bars against that of the last 300
    RELATIVE_VOLUME = auto()  # this bar's volume against that of the last 40
    RETURN_5 = auto()  # the return over a week of daily bars
    RETURN_10 = auto()  # over two weeks
    RETURN_21 = auto()  # over a month
    RETURN_63 = auto()  # over a quarter
    RETURN_126 = auto()  # over half a year
    RETURN_252 = auto()  # over a year
    PREVIOUS_GAP = auto()  # the gap of the bar before
    RELATIVE_RANGE = auto()  # this bar's true range against that of the last 30
    CLOSE_LOCATION = auto()  # how far the close is above the middle of the bar
    FAST_VOLATILITY = auto()  # that of the last 4 bars against the unit
    SLOW_VOLATILITY = auto()  # that of the last 60 bars against the unit
    RANGE_TO_VOLATILITY = auto()  # the true range of the last 30 bars against the unit
    VOLUME_TREND = auto()  # the volume of the last 4 bars against that of the last 40
    DOWNSIDE = auto()  # the mean downside of the last 15 bars
    MEAN_GAP = auto()  # over the last 60 bars
    SHOCK_QUARTER_AGO = auto()  # relative range times relative volume, a quarter before the next bar (intraday: a day)
    SHOCK_YEAR_AGO = auto()  # the same a year before (intraday: a week)
    PEAK_SHOCK_QUARTER_AGO = auto()  # the largest shock of the six bars around the first of those
    PEAK_SHOCK_YEAR_AGO = auto()  # the largest of the three around the second
    PEAK_SHOCK_RECENT = auto()  # the largest of the last 21 bars


WARM_UP = 40  # bars of a symbol before its first row
SPANS = (5, 10, 21, 63, 126, 252)  # of RETURN_5 to RETURN_252
OWN = len(Input)
AVERAGED = (  # the market's inputs are the means of these over the members
    Input.RETURN,
    Input.GAP,
    Input.ABSOLUTE_RETURN,
    Input.RANGE_TREND,
    Input.VOLATILITY_TREND,
    Input.RELATIVE_VOLUME,
    Input.RETURN_5,
    Input.RETURN_21,
)
MARKET = slice(OWN, OWN + len(AVERAGED))
NAMES = (*(each.name.lower() for each in Input), *(f"market_{each.name.lower()}" for each in AVERAGED))
LIMIT = 6.0
QUIET = 1e-6  # the least volatility, for a price that does not move
DAY = 86_400

Indexes = NDArray[np.intp]


class Features(NamedTuple):
    """One row for each bar of a member that can be forecast, by time and then by symbol."""

    inputs: NDArray[np.float32]
    volatility: Matrix  # per bar; the unit of the inputs and of what is forecast
    row: Indexes
    column: Indexes

    def part(self, which: slice | Indexes) -> "Features":
        return Features(self.inputs[which], self.volatility[which], self.row[which], self.column[which])


def compute_features(bars: Bars, window: int, since: int = 0) -> Features:
    """Those from row `since` on. Symbols come in order of name, so the order they were listed in is lost."""
    order = np.argsort(bars.symbols)
    present = ~np.isnan(bars.close)
    seen = present[:since].sum(axis=0) + present[since:].cumsum(axis=0, dtype=np.int32)
    ready = (present[since:] & (seen > WARM_UP) & bars.members[since:])[:, order]
    row, place = np.nonzero(ready)
    slots = np.full(ready.shape, -1, order="F")
    slots[row, place] = np.arange(len(row))
    inputs, volatility = np.empty((len(row), OWN + len(AVERAGED) + window), np.float32), np.empty(len(row))
    seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
    # Volatility returns on a schedule: with earnings each quarter and year, or at the same time of day.
    cycles = (DAY, 7 * DAY) if bars.intraday else (91 * DAY, 364 * DAY)
    prices = bars.open.T, bars.high.T, bars.low.T, bars.close.T, bars.volume.T
    _own_features(*prices, seconds, cycles, order, slots.T, inputs, volatility)
    _market_features(inputs, np.searchsorted(row, np.arange(len(ready) + 1)))
    return Features(inputs, volatility, row + since, order[place])


@inlined
def toward(level: float, value: float, span: int, count: int) -> float:
    """An exponential average, which is the plain mean until it has seen `span` values."""
    return level + (value - level) * (1 / span if count >= span else 1 / count)


@inlined
def log_ratio(a: float, b: float) -> float:
    return np.log(np.float32(a / b + 0.01)) if b > 0 else 0.0


@compiled(nogil=True)
def _own_features(
    open_: Matrix,
    high: Matrix,
    low: Matrix,
    close: Matrix,
    volume: Matrix,
    seconds: NDArray[np.int64],
    cycles: tuple[int, int],
    order: Indexes,
    slots: NDArray[np.int64],
    inputs: NDArray[np.float32],
    volatility: Matrix,
) -> None:
    rows = close.shape[1]
    since, window = rows - slots.shape[1], inputs.shape[1] - OWN - len(AVERAGED)
    closes, changes, shocks, times = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows, np.int64)
    for place in range(len(order)):
        s, n, quarter, year = order[place], -1, 0, 0
        fast = medium = slow = long_run = 0.0  # the mean size of a return, over four spans
        fast_range = slow_range = fast_volume = slow_volume = downside = mean_gap = gap = 0.0
        for row in range(rows):
            price = close[s, row]
            if np.isnan(price):
                continue
            n += 1
            closes[n], times[n], changes[n], shocks[n] = price, seconds[row], 0.0, 0.0
            if n == 0:
                continue
            last_gap, gap = gap, open_[s, row] / closes[n - 1] - 1
            change = changes[n] = price / closes[n - 1] - 1
            true_range = (max(high[s, row], closes[n - 1]) - min(low[s, row], closes[n - 1])) / closes[n - 1]
            bar_volume = volume[s, row] if volume[s, row] > 0 else slow_volume
            relative_range = true_range / slow_range if slow_range else 1.0
            relative_volume = bar_volume / slow_volume if slow_volume else 1.0
            shocks[n] = relative_range * relative_volume
            size = min(abs(change), 1.0)
            fast, medium = toward(fast, size, 4, n), toward(medium, size, 15, n)
            slow, long_run = toward(slow, size, 60, n), toward(long_run, size, 300, n)
            downside = toward(downside, max(-change, 0.0), 15, n)
            fast_range, slow_range = toward(fast_range, true_range, 4, n), toward(slow_range, true_range, 30, n)
            fast_volume, slow_volume = toward(fast_volume, bar_volume, 4, n), toward(slow_volume, bar_volume, 40, n)
            mean_gap = toward(mean_gap, gap, 60, n)
            slot = slots[place, row - since] if row >= since else -1
            if slot < 0:
                continue

            unit = volatility[slot] = max(0.7 * medium + 0.45 * slow + 0.15 * long_run, QUIET)
            x, per_unit = inputs[slot], 1 / unit
            x[Input.RETURN] = change * per_unit
            x[Input.GAP] = gap * per_unit
            x[Input.ABSOLUTE_RETURN] = min(abs(change) * per_unit, LIMIT) - 0.8
            x[Input.RANGE_TREND] = log_ratio(fast_range, slow_range) * 3
            x[Input.VOLATILITY_TREND] = log_ratio(medium, long_run) * 3
            x[Input.RELATIVE_VOLUME] = log_ratio(bar_volume, slow_volume) * 2
            for i, span in enumerate(SPANS):
                earlier = closes[max(n - span, 0)]
                x[Input.RETURN_5 + i] = 2 * (price - earlier) / (price + earlier) * per_unit / np.sqrt(min(span, n))
            x[Input.PREVIOUS_GAP] = last_gap * per_unit
            x[Input.RELATIVE_RANGE] = log_ratio(true_range, slow_range) * 2
            x[Input.CLOSE_LOCATION] = (2 * price - high[s, row] - low[s, row]) / price * per_unit
            x[Input.FAST_VOLATILITY] = log_ratio(fast, unit) * 2
            x[Input.SLOW_VOLATILITY] = log_ratio(slow, unit) * 4
            x[Input.RANGE_TO_VOLATILITY] = log_ratio(slow_range, 1.6 * unit) * 3
            x[Input.VOLUME_TREND] = log_ratio(fast_volume, slow_volume) * 3
            x[Input.DOWNSIDE] = downside * per_unit * 5 - 2
            x[Input.MEAN_GAP] = mean_gap * per_unit * 10
            quarter = _first_after(times, quarter, n, seconds[row] - cycles[0])
            year = _first_after(times, year, n, seconds[row] - cycles[1])
            x[Input.SHOCK_QUARTER_AGO] = log_ratio(shocks[quarter], 1.0)
            x[Input.SHOCK_YEAR_AGO] = log_ratio(shocks[year], 1.0)
            x[Input.PEAK_SHOCK_QUARTER_AGO] = log_ratio(_largest(shocks, quarter - 2, min(quarter + 3, n)), 2.0)
            x[Input.PEAK_SHOCK_YEAR_AGO] = log_ratio(_largest(shocks, year - 1, min(year + 1, n)), 2.0)
            x[Input.PEAK_SHOCK_RECENT] = log_ratio(_largest(shocks, n - 20, n), 3.0)
            for back in range(window):
                x[OWN + len(AVERAGED) + back] = changes[max(n - 1 - back, 0)] * per_unit


@inlined
def _first_after(times: NDArray[np.int64], index: int, last: int, time: int) -> int:
    while index < last and times[index] <= time:
        index += 1
    return index


@inlined
def _largest(values: Matrix, first: int, last: int) -> float:
    largest = 0.0
    for i in range(max(first, 0), last + 1):
        largest = max(largest, values[i])
    return largest


@compiled(nogil=True, allocates=False)
def _market_features(inputs: NDArray[np.float32], starts: Indexes) -> None:
    for bar in range(len(starts) - 1):
        rows = inputs[starts[bar] : starts[bar + 1]]
        for x in rows:
            for i in range(len(x)):
                x[i] = min(max(x[i], -LIMIT), LIMIT)
        for i, own in enumerate(AVERAGED):
            total = 0.0
            for x in rows:
                total += x[own]
            for x in rows:
                x[OWN + i] = total / len(rows)

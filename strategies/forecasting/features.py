"""What the network sees: each symbol's recent history in units of its own volatility, and the market's.

Every number for a bar comes from one forward pass over that bar and earlier ones, so it has the same
bits however many bars follow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined

WARM_UP = 40  # bars of a symbol before its first row
SPANS = (5, 10, 21, 63, 126, 252)
OWN = 26  # inputs about the symbol itself, apart from the window
SHARED = (0, 1, 2, 3, 4, 5, 6, 8)  # those whose mean over the symbols is an input too
MARKET = slice(OWN, OWN + len(SHARED))
LIMIT = 6.0
QUIET = 1e-6  # the least volatility, for a price that does not move
DAY = 86_400

Indexes = NDArray[np.intp]


class Rows(NamedTuple):
    """One row for each bar that can be forecast, by time and then by symbol."""

    inputs: NDArray[np.float32]
    volatility: Matrix  # per bar; the unit of the inputs and of what is forecast
    row: Indexes
    column: Indexes

    def part(self, which: slice) -> "Rows":
        return Rows(self.inputs[which], self.volatility[which], self.row[which], self.column[which])


def describe(bars: Bars, window: int, since: int = 0) -> Rows:
    """The rows from bar `since` on. Symbols come in order of name, so the order they were listed in is lost."""
    order = np.argsort(bars.symbols)
    present = ~np.isnan(bars.close)
    seen = present[:since].sum(axis=0) + present[since:].cumsum(axis=0, dtype=np.int32)
    ready = (present[since:] & (seen > WARM_UP))[:, order]
    row, place = np.nonzero(ready)
    slots = np.full(ready.shape, -1, order="F")
    slots[row, place] = np.arange(len(row))
    inputs, volatility = np.empty((len(row), OWN + len(SHARED) + window), np.float32), np.empty(len(row))
    seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
    # Volatility returns on a schedule: with earnings each quarter and year, or at the same time of day.
    cycles = (DAY, 7 * DAY) if bars.intraday else (91 * DAY, 364 * DAY)
    prices = bars.open.T, bars.high.T, bars.low.T, bars.close.T, bars.volume.T
    _describe(*prices, seconds, cycles, order, slots.T, inputs, volatility)
    _add_market(inputs, np.searchsorted(row, np.arange(len(ready) + 1)))
    return Rows(inputs, volatility, row + since, order[place])


@inlined
def _toward(level: float, value: float, span: int, count: int) -> float:
    """An exponential average, which is the plain mean until it has seen `span` values."""
    return level + (value - level) * (1 / span if count >= span else 1 / count)


@inlined
def _log_ratio(a: float, b: float) -> float:
    return np.log(np.float32(a / b + 0.01)) if b > 0 else 0.0


@compiled(nogil=True)
def _describe(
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
    since, window = rows - slots.shape[1], inputs.shape[1] - OWN - len(SHARED)
    closes, changes, shocks, times = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows, np.int64)
    for place in range(len(order)):
        s, n, quarter, year = order[place], -1, 0, 0
        fast = medium = slow = usual = fall = spread = slow_spread = trade = fast_trade = night = gap = 0.0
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
            reach = (max(high[s, row], closes[n - 1]) - min(low[s, row], closes[n - 1])) / closes[n - 1]
            traded = volume[s, row] if volume[s, row] > 0 else trade
            shocks[n] = (reach / slow_spread if slow_spread else 1.0) * (traded / trade if trade else 1.0)
            size = min(abs(change), 1.0)
            fast, medium = _toward(fast, size, 4, n), _toward(medium, size, 15, n)
            slow, usual = _toward(slow, size, 60, n), _toward(usual, size, 300, n)
            fall = _toward(fall, max(-change, 0.0), 15, n)
            spread, slow_spread = _toward(spread, reach, 4, n), _toward(slow_spread, reach, 30, n)
            fast_trade, trade = _toward(fast_trade, traded, 4, n), _toward(trade, traded, 40, n)
            night = _toward(night, gap, 60, n)
            slot = slots[place, row - since] if row >= since else -1
            if slot < 0:
                continue

            unit = volatility[slot] = max(0.7 * medium + 0.45 * slow + 0.15 * usual, QUIET)
            x, per_unit = inputs[slot], 1 / unit
            x[0], x[1], x[2] = change * per_unit, gap * per_unit, min(abs(change) * per_unit, LIMIT) - 0.8
            x[3], x[4] = _log_ratio(spread, slow_spread) * 3, _log_ratio(medium, usual) * 3
            x[5] = _log_ratio(traded, trade) * 2
            for i, span in enumerate(SPANS):
                earlier = closes[max(n - span, 0)]
                x[6 + i] = 2 * (price - earlier) / (price + earlier) * per_unit / np.sqrt(min(span, n))
            x[12], x[13] = last_gap * per_unit, _log_ratio(reach, slow_spread) * 2
            x[14] = (2 * price - high[s, row] - low[s, row]) / price * per_unit
            x[15], x[16] = _log_ratio(fast, unit) * 2, _log_ratio(slow, unit) * 4
            x[17], x[18] = _log_ratio(slow_spread, 1.6 * unit) * 3, _log_ratio(fast_trade, trade) * 3
            x[19], x[20] = fall * per_unit * 5 - 2, night * per_unit * 10
            quarter = _first_after(times, quarter, n, seconds[row] - cycles[0])
            year = _first_after(times, year, n, seconds[row] - cycles[1])
            x[21], x[22] = _log_ratio(shocks[quarter], 1.0), _log_ratio(shocks[year], 1.0)
            x[23] = _log_ratio(_largest(shocks, quarter - 2, min(quarter + 3, n)), 2.0)
            x[24] = _log_ratio(_largest(shocks, year - 1, min(year + 1, n)), 2.0)
            x[25] = _log_ratio(_largest(shocks, n - 20, n), 3.0)
            for back in range(window):
                x[OWN + len(SHARED) + back] = changes[max(n - 1 - back, 0)] * per_unit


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
def _add_market(inputs: NDArray[np.float32], starts: Indexes) -> None:
    for bar in range(len(starts) - 1):
        rows = inputs[starts[bar] : starts[bar + 1]]
        for x in rows:
            for i in range(len(x)):
                x[i] = min(max(x[i], -LIMIT), LIMIT)
        for i, own in enumerate(SHARED):
            total = 0.0
            for x in rows:
                total += x[own]
            for x in rows:
                x[OWN + i] = total / len(rows)

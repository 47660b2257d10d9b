"""Causal indicators on `time × symbol` arrays.

A window counts a symbol's own bars, so late listings and gaps need no care. A result is NaN until its
window is full, and on rows where the symbol has no bar. An infinity, such as a return from zero, makes a mean or a
deviation NaN only while it is in the window. Exponential averages never forget, so they pass over it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.arrays import as_numbers
from strategies.indicators.cache import cached
from strategies.indicators.labels import labelled, of_bars
from strategies.indicators.windows import each_symbol, whole_bars

STRETCH = 8192  # bars, an even number, that are still in the processor's cache when they are checked
SWAMPING = 1e6  # a term this many times the rest of a running sum has taken too many of its digits


class Macd(NamedTuple):
    line: Matrix
    signal: Matrix
    histogram: Matrix


class Bands(NamedTuple):
    lower: Matrix
    middle: Matrix
    upper: Matrix


@cached
@labelled
def sma(values: ArrayLike, window: int) -> Matrix:
    """The mean of the last `window` bars."""
    return each_symbol(_mean, values, whole_bars("sma", window))


@cached
@labelled
def ema(values: ArrayLike, window: int) -> Matrix:
    """An exponential average with weight 2 / (window + 1), started from the mean of the first window."""
    return each_symbol(_smooth, values, whole_bars("ema", window), 2 / (window + 1))


@cached
@labelled
def lag(values: ArrayLike, bars: int = 1) -> Matrix:
    """The value this many bars ago."""
    return each_symbol(_lag, values, whole_bars("lag", bars, least=0))


@cached
@labelled
def returns(values: ArrayLike, bars: int = 1) -> Matrix:
    """The change over this many bars, as a fraction."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return as_numbers(values) / lag(values, bars) - 1


@cached
@labelled
def rolling_high(values: ArrayLike, window: int) -> Matrix:
    """The highest of the last `window` bars, this one included."""
    return each_symbol(_highest, values, whole_bars("rolling_high", window))


@cached
@labelled
def rolling_low(values: ArrayLike, window: int) -> Matrix:
    """The lowest of the last `window` bars, this one included."""
    return -each_symbol(_highest, -as_numbers(values), whole_bars("rolling_low", window))


@cached
@labelled
def rolling_std(values: ArrayLike, window: int) -> Matrix:
    """The sample standard deviation of the last `window` bars."""
    return each_symbol(_deviation, values, whole_bars("rolling_std", window, least=2))


@cached
@labelled
def volatility(prices: ArrayLike, window: int = 21) -> Matrix:
    """The sample standard deviation of the last `window` returns: per bar, not annualised."""
    return rolling_std(returns(prices), window)


@cached
@labelled
def rsi(prices: ArrayLike, window: int = 14) -> Matrix:
    """Wilder's relative strength, from 0 to 100; 50 while the price has not moved."""
    with np.errstate(invalid="ignore"):
        change = as_numbers(prices) - lag(prices)
    change[np.isinf(change)] = np.nan
    gain, movement = wilder("rsi", np.maximum(change, 0), window), wilder("rsi", np.abs(change), window)
    return 100 * np.divide(gain, movement, out=np.full_like(gain, 0.5), where=movement != 0)


@labelled
def macd(prices: ArrayLike, fast: int = 12, slow: int = 26, signal: int = 9) -> Macd:
    line = ema(prices, fast) - ema(prices, slow)
    average = ema(line, signal)
    return Macd(line, average, line - average)


@labelled
def bollinger(prices: ArrayLike, window: int = 20, width: float = 2.0) -> Bands:
    """The mean, and `width` population standard deviations each side of it."""
    middle = sma(prices, window)
    reach = rolling_std(prices, window) * (width * (1 - 1 / window) ** 0.5)
    return Bands(middle - reach, middle, middle + reach)


@of_bars
@cached
def atr(bars: Bars, window: int = 14) -> Matrix:
    """Wilder's average true range, in price units. The first bar has no close before it, and so no true range."""
    return wilder("atr", true_range(bars), window)


def true_range(bars: Bars) -> Matrix:
    before = lag(bars.close)
    return np.maximum(bars.high, before) - np.minimum(bars.low, before)


def wilder(name: str, values: Matrix, window: int) -> Matrix:
    return each_symbol(_smooth, values, whole_bars(name, window), 1 / window)


@inlined
def _is_spoilt(total: float, removed: float) -> bool:
    """Whether a running sum must be added up afresh: it is no number, or is what rounding left of a far larger one."""
    return not abs(removed) <= SWAMPING * abs(total) < np.inf


@inlined
def _sum(series: Matrix, start: int, count: int) -> float:
    """NaN if it is not finite."""
    total = 0.0
    for i in range(start, start + count):
        total += series[i]
    return total if np.isfinite(total) else np.nan


@compiled(nogil=True, allocates=False)
def _mean(series: Matrix, out: Matrix, window: int) -> bool:
    for i in range(min(window, len(series))):
        if np.isnan(series[i]):
            return False
        out[i] = np.nan
    if len(series) < window:
        return True
    total, share = _sum(series, 0, window), 1 / window
    out[window - 1] = total * share
    spoilt = 0
    for first in range(window, len(series), STRETCH):
        entering, leaving, rest = series[first : first + STRETCH], series[first - window :], out[first:]
        for pair in range(len(entering) // 2):  # two bars a step, because each step waits for the last one's sum
            i = 2 * pair
            change = entering[i] - leaving[i]
            rest[i] = (total + change) * share
            total += change + (entering[i + 1] - leaving[i + 1])
            rest[i + 1] = total * share
        if len(entering) % 2:
            total += entering[-1] - leaving[len(entering) - 1]
            rest[-1] = total * share
        for i in range(len(entering)):  # apart from the loop above, so that it compiles to vector instructions
            spoilt += _is_spoilt(rest[i] * window, leaving[i])
    return spoilt == 0 or _mend_mean(series, out, window)


@inlined
def _mend_mean(series: Matrix, out: Matrix, window: int) -> bool:
    """Do it again from the first spoilt sum on, one careful step at a time."""
    first = window
    while not _is_spoilt(out[first] * window, series[first - window]):
        first += 1
    total = np.nan
    for i in range(first, len(series)):
        if np.isnan(series[i]):
            return False
        total += series[i] - series[i - window]
        if _is_spoilt(total, series[i - window]):
            total = _sum(series, i + 1 - window, window)
        out[i] = total * (1 / window)
    return True


@compiled(nogil=True, allocates=False)
def _smooth(series: Matrix, out: Matrix, window: int, weight: float) -> bool:
    level, seen = 0.0, 0
    for i in range(len(series)):
        if np.isfinite(series[i]):
            level = level + series[i] / window if seen < window else level * (1 - weight) + series[i] * weight
            seen += 1
            out[i] = level if seen >= window else np.nan
        else:
            out[i] = np.nan
    return True


@compiled(nogil=True, allocates=False)
def _lag(series: Matrix, out: Matrix, bars: int) -> bool:
    whole = True
    for i in range(len(series)):
        whole &= not np.isnan(series[i])
        out[i] = series[i - bars] if i >= bars else np.nan
    return whole


@compiled(nogil=True)
def _highest(series: Matrix, out: Matrix, window: int) -> bool:
    # A window is the tail of one fixed block and the head of the next, which makes this linear.
    tails = np.empty(min(window, len(series)) + 1)
    tails[:] = -np.inf
    for start in range(0, len(series), window):
        block, head = series[start : start + window], -np.inf
        for i in range(len(block)):
            if np.isnan(block[i]):
                return False
            head = max(head, block[i])
            out[start + i] = max(head, tails[i + 1]) if start + i >= window - 1 else np.nan
        for i in range(len(block) - 1, -1, -1):
            tails[i] = max(block[i], tails[i + 1])
    return True


@compiled(nogil=True, allocates=False)
def _deviation(series: Matrix, out: Matrix, window: int) -> bool:
    origin = total = squares = 0.0
    for i in range(len(series)):
        if np.isnan(series[i]):
            return False
        leaving = series[i - window] - origin if i >= window else 0.0
        total -= leaving
        squares -= leaving**2
        # Start the sums afresh near the data now and then, so that rounding cannot build up.
        if i % window == 0 or _is_spoilt(squares, leaving**2):
            origin, total, squares = series[i], 0.0, 0.0
            for j in range(max(i - window + 1, 0), i):
                total += series[j] - origin
                squares += (series[j] - origin) ** 2
        total += series[i] - origin
        squares += (series[i] - origin) ** 2
        if i >= window - 1 and np.isfinite(squares):
            out[i] = np.sqrt(max(squares - total * total / window, 0.0) / (window - 1))
        else:
            out[i] = np.nan
    return True

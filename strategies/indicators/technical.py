"""Causal indicators on `time × symbol` arrays.

A window counts a symbol's own bars, so late listings and gaps need no care. A result is NaN until its
window is full, and on rows where the symbol has no bar.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from strategies.indicators.cache import cached
from strategies.indicators.windows import each_symbol, whole_bars


class Macd(NamedTuple):
    line: Matrix
    signal: Matrix
    histogram: Matrix


class Bands(NamedTuple):
    lower: Matrix
    middle: Matrix
    upper: Matrix


@cached
def sma(values: ArrayLike, window: int) -> Matrix:
    """The mean of the last `window` bars."""
    return each_symbol(_mean, values, whole_bars("sma", window))


@cached
def ema(values: ArrayLike, window: int) -> Matrix:
    """An exponential average with weight 2 / (window + 1), started from the mean of the first window."""
    return each_symbol(_smooth, values, whole_bars("ema", window), 2 / (window + 1))


@cached
def lag(values: ArrayLike, bars: int = 1) -> Matrix:
    """The value this many bars ago."""
    return each_symbol(_lag, values, whole_bars("lag", bars, least=0))


@cached
def returns(values: ArrayLike, bars: int = 1) -> Matrix:
    """The change over this many bars, as a fraction."""
    return np.asarray(values, dtype=np.float64) / lag(values, bars) - 1


@cached
def rolling_high(values: ArrayLike, window: int) -> Matrix:
    """The highest of the last `window` bars, this one included."""
    return each_symbol(_highest, values, whole_bars("rolling_high", window))


@cached
def rolling_low(values: ArrayLike, window: int) -> Matrix:
    """The lowest of the last `window` bars, this one included."""
    return -each_symbol(_highest, -np.asarray(values), whole_bars("rolling_low", window))


@cached
def rolling_std(values: ArrayLike, window: int) -> Matrix:
    """The sample standard deviation of the last `window` bars."""
    return each_symbol(_deviation, values, whole_bars("rolling_std", window, least=2))


@cached
def volatility(prices: ArrayLike, window: int = 21) -> Matrix:
    """The sample standard deviation of the last `window` returns: per bar, not annualised."""
    return rolling_std(returns(prices), window)


@cached
def rsi(prices: ArrayLike, window: int = 14) -> Matrix:
    """Wilder's relative strength, from 0 to 100; 50 while the price has not moved."""
    change = np.asarray(prices) - lag(prices)
    gain, movement = _wilder("rsi", np.maximum(change, 0), window), _wilder("rsi", np.abs(change), window)
    return 100 * np.divide(gain, movement, out=np.full_like(gain, 0.5), where=movement != 0)


def macd(prices: ArrayLike, fast: int = 12, slow: int = 26, signal: int = 9) -> Macd:
    line = ema(prices, fast) - ema(prices, slow)
    average = ema(line, signal)
    return Macd(line, average, line - average)


def bollinger(prices: ArrayLike, window: int = 20, width: float = 2.0) -> Bands:
    """The mean, and `width` population standard deviations each side of it."""
    middle = sma(prices, window)
    reach = rolling_std(prices, window) * (width * (1 - 1 / window) ** 0.5)
    return Bands(middle - reach, middle, middle + reach)


@cached
def atr(bars: Bars, window: int = 14) -> Matrix:
    """Wilder's average true range, in price units."""
    before = lag(bars.close)
    return _wilder("atr", np.fmax(bars.high, before) - np.fmin(bars.low, before), window)


def _wilder(name: str, values: Matrix, window: int) -> Matrix:
    return each_symbol(_smooth, values, whole_bars(name, window), 1 / window)


@compiled(nogil=True, allocates=False)
def _mean(series: Matrix, out: Matrix, window: int) -> bool:
    total, share = 0.0, 1 / window
    for i in range(min(window, len(series))):
        total += series[i]
        out[i] = total * share if i == window - 1 else np.nan
    entering, rest = series[window:], out[window:]
    for pair in range(len(entering) // 2):  # two bars a step, because each step waits for the last one's sum
        i = 2 * pair
        change = entering[i] - series[i]
        rest[i] = (total + change) * share
        total += change + (entering[i + 1] - series[i + 1])
        rest[i + 1] = total * share
    if len(entering) % 2:
        total += entering[-1] - series[len(entering) - 1]
        rest[-1] = total * share
    return not np.isnan(total)


@compiled(nogil=True, allocates=False)
def _smooth(series: Matrix, out: Matrix, window: int, weight: float) -> bool:
    level = 0.0
    for i in range(len(series)):
        level = level + series[i] / window if i < window else level * (1 - weight) + series[i] * weight
        out[i] = level if i >= window - 1 else np.nan
    return not np.isnan(level)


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
        if i % window == 0:  # start the sums afresh near the data, so that rounding cannot build up
            origin, total, squares = series[i], 0.0, 0.0
            for j in range(max(i - window + 1, 0), i):
                total += series[j] - origin
                squares += (series[j] - origin) ** 2
        elif i >= window:
            total -= series[i - window] - origin
            squares -= (series[i - window] - origin) ** 2
        total += series[i] - origin
        squares += (series[i] - origin) ** 2
        out[i] = np.sqrt(max(squares - total * total / window, 0.0) / (window - 1)) if i >= window - 1 else np.nan
    return True

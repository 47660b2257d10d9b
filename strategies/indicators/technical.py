"""This module holds the common technical indicators, which work on `time × symbol` arrays and use no later bar.

A window counts a symbol's own bars, so late listings and gaps need no care. A result is NaN until its window is full,
and on rows where the symbol has no bar. An infinity, such as a return from zero, makes a mean or a deviation NaN only
while it is in the window. An exponential average would never forget an infinity, and so skips it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.arrays import as_numbers
from strategies.indicators.cache import cached
from strategies.indicators.pandas_support import accepts_frame, labelled
from strategies.indicators.windows import check_window, each_symbol

BLOCK_BARS = 8192  # a rolling mean works on blocks of this many bars, which fit the processor's cache. It must be even
MAX_CANCELLATION = 1e6  # a running sum has lost too many digits if it drops a term this many times larger than itself


class Macd(NamedTuple):
    """The result of `macd`: the MACD line, its average (the signal line), and the line minus the signal."""

    line: Matrix
    signal: Matrix
    histogram: Matrix


class Bands(NamedTuple):
    """A price channel, as `bollinger`, `donchian` and `keltner` return it."""

    lower: Matrix
    middle: Matrix
    upper: Matrix


@cached
@labelled
def sma(values: ArrayLike, window: int) -> Matrix:
    """Return the simple moving average: the mean of each symbol's last `window` bars, or NaN while it has fewer."""
    return each_symbol(_rolling_mean, values, check_window("sma", window))


@cached
@labelled
def ema(values: ArrayLike, window: int) -> Matrix:
    """Return the exponential moving average, in which each new bar has the weight 2 / (window + 1).

    The average starts from the mean of a symbol's first `window` bars, and is NaN before that.
    """
    return each_symbol(_exponential_average, values, check_window("ema", window), 2 / (window + 1))


@cached
@labelled
def lag(values: ArrayLike, bars: int = 1) -> Matrix:
    """Return each symbol's value from `bars` bars earlier.

    Only the rows on which the symbol has a value are counted.
    """
    return each_symbol(_lag, values, check_window("lag", bars, least=0))


@cached
@labelled
def returns(values: ArrayLike, bars: int = 1) -> Matrix:
    """Return each symbol's change over its last `bars` bars, as a fraction: 0.05 is a rise of 5%."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return as_numbers(values) / lag(values, bars) - 1


@cached
@labelled
def rolling_high(values: ArrayLike, window: int) -> Matrix:
    """Return the highest value of each symbol's last `window` bars, the current bar included."""
    return each_symbol(_rolling_max, values, check_window("rolling_high", window))


@cached
@labelled
def rolling_low(values: ArrayLike, window: int) -> Matrix:
    """Return the lowest value of each symbol's last `window` bars, the current bar included."""
    return -each_symbol(_rolling_max, -as_numbers(values), check_window("rolling_low", window))


@cached
@labelled
def rolling_std(values: ArrayLike, window: int) -> Matrix:
    """Return the sample standard deviation of each symbol's last `window` bars."""
    return each_symbol(_rolling_deviation, values, check_window("rolling_std", window, least=2))


@cached
@labelled
def volatility(prices: ArrayLike, window: int = 21) -> Matrix:
    """Return the sample standard deviation of each symbol's last `window` returns. It is per bar, not annualised."""
    return rolling_std(returns(prices), window)


@cached
@labelled
def rsi(prices: ArrayLike, window: int = 14) -> Matrix:
    """Return Wilder's relative strength index (RSI), from 0 to 100. It is 50 as long as the price has not moved."""
    with np.errstate(invalid="ignore"):
        change = as_numbers(prices) - lag(prices)
    change[np.isinf(change)] = np.nan
    gain = wilder("rsi", np.maximum(change, 0), window)
    movement = wilder("rsi", np.abs(change), window)
    return 100 * np.divide(gain, movement, out=np.full_like(gain, 0.5), where=movement != 0)


@labelled
def macd(prices: ArrayLike, fast: int = 12, slow: int = 26, signal: int = 9) -> Macd:
    """Return the moving average convergence/divergence (MACD), as `.line`, `.signal` and `.histogram`.

    The line is the `fast` exponential average minus the `slow` one. The signal is the line's exponential average over
    `signal` bars, and the histogram is the line minus the signal.
    """
    line = ema(prices, fast) - ema(prices, slow)
    average = ema(line, signal)
    return Macd(line, average, line - average)


@labelled
def bollinger(prices: ArrayLike, window: int = 20, width: float = 2.0) -> Bands:
    """Return the Bollinger bands, as `.lower`, `.middle` and `.upper`.

    The middle is the mean of the last `window` bars, and the others lie `width` population standard deviations from it.
    """
    middle = sma(prices, window)
    distance = rolling_std(prices, window) * (width * (1 - 1 / window) ** 0.5)
    return Bands(middle - distance, middle, middle + distance)


@accepts_frame
@cached
def atr(bars: Bars, window: int = 14) -> Matrix:
    """Return Wilder's average true range (ATR), in units of price.

    The average starts from a symbol's second bar, because a true range needs the close of the bar before.
    """
    return wilder("atr", true_range(bars), window)


def true_range(bars: Bars) -> Matrix:
    """Return each bar's range from low to high, widened to include the previous close. It is NaN on the first bar."""
    previous_close = lag(bars.close)
    return np.maximum(bars.high, previous_close) - np.minimum(bars.low, previous_close)


def wilder(name: str, values: Matrix, window: int) -> Matrix:
    """Return Wilder's smoothing of `values`: an exponential average in which each new bar has the weight 1 / window.

    `name` is the calling indicator's name, for the error about a bad window.
    """
    return each_symbol(_exponential_average, values, check_window(name, window), 1 / window)


@inlined
def _is_inaccurate(total: float, removed: float) -> bool:
    """Return whether a running sum must be computed afresh, after the term `removed` was subtracted to give `total`.

    That is so if the total is not finite, or is so much smaller than the term that it is mostly rounding error.
    """
    return not abs(removed) <= MAX_CANCELLATION * abs(total) < np.inf


@inlined
def _window_sum(series: Matrix, start: int, count: int) -> float:
    """Return the sum of `count` values of `series` from the index `start` on, or NaN if that sum is not finite."""
    total = 0.0
    for i in range(start, start + count):
        total += series[i]
    return total if np.isfinite(total) else np.nan


@compiled(nogil=True, allocates=False)
def _rolling_mean(series: Matrix, out: Matrix, window: int) -> bool:
    """Write to `out` the mean of the last `window` values of one symbol's series, using a running sum.

    Return False on meeting a NaN, so that `each_symbol` calls this again without the gaps. If an infinity or a huge
    value has made the running sum inaccurate, `_repair_mean` computes the affected means again.
    """
    for i in range(min(window, len(series))):
        if np.isnan(series[i]):
            return False
        out[i] = np.nan
    if len(series) < window:
        return True
    total = _window_sum(series, 0, window)
    weight = 1 / window
    out[window - 1] = total * weight
    inaccurate = 0
    for first in range(window, len(series), BLOCK_BARS):
        entering = series[first : first + BLOCK_BARS]
        leaving = series[first - window :]
        means = out[first:]
        # Each update of `total` must wait for the one before, so taking two bars in each update is faster.
        for pair in range(len(entering) // 2):
            i = 2 * pair
            change = entering[i] - leaving[i]
            means[i] = (total + change) * weight
            total += change + (entering[i + 1] - leaving[i + 1])
            means[i + 1] = total * weight
        if len(entering) % 2:
            total += entering[-1] - leaving[len(entering) - 1]
            means[-1] = total * weight
        for i in range(len(entering)):  # as a separate loop, this check compiles to vector instructions
            inaccurate += _is_inaccurate(means[i] * window, leaving[i])
    return inaccurate == 0 or _repair_mean(series, out, window)


@inlined
def _repair_mean(series: Matrix, out: Matrix, window: int) -> bool:
    """Compute the rolling means in `out` again, from the first one whose running sum was inaccurate.

    This slower loop sums the window afresh whenever the running sum is inaccurate. Return False on meeting a NaN.
    """
    first = window
    while not _is_inaccurate(out[first] * window, series[first - window]):
        first += 1
    total = np.nan
    for i in range(first, len(series)):
        if np.isnan(series[i]):
            return False
        total += series[i] - series[i - window]
        if _is_inaccurate(total, series[i - window]):
            total = _window_sum(series, i + 1 - window, window)
        out[i] = total * (1 / window)
    return True


@compiled(nogil=True, allocates=False)
def _exponential_average(series: Matrix, out: Matrix, window: int, weight: float) -> bool:
    """Write to `out` the exponential average of one symbol's series, in which each new value has the given `weight`.

    The average starts from the mean of the first `window` values. A NaN or an infinity is skipped and gives NaN, so
    gaps need no second pass, and this always returns True to `each_symbol`.
    """
    level = 0.0
    seen = 0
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
    """Write to `out` one symbol's series shifted later by `bars`, with NaN at the start.

    Return False if the series has a NaN, so that `each_symbol` calls this again without the gaps.
    """
    has_no_gaps = True
    for i in range(len(series)):
        has_no_gaps &= not np.isnan(series[i])
        out[i] = series[i - bars] if i >= bars else np.nan
    return has_no_gaps


@compiled(nogil=True)
def _rolling_max(series: Matrix, out: Matrix, window: int) -> bool:
    """Write to `out` the highest of the last `window` values of one symbol's series.

    Return False on meeting a NaN, so that `each_symbol` calls this again without the gaps.
    """
    # The series is cut into blocks of `window` values, so that any window is the tail of one block and the head of the
    # next. `tails[i]` is the previous block's maximum from i on. The time taken does not grow with the window.
    tails = np.empty(min(window, len(series)) + 1)
    tails[:] = -np.inf
    for start in range(0, len(series), window):
        block = series[start : start + window]
        head = -np.inf
        for i in range(len(block)):
            if np.isnan(block[i]):
                return False
            head = max(head, block[i])
            out[start + i] = max(head, tails[i + 1]) if start + i >= window - 1 else np.nan
        for i in range(len(block) - 1, -1, -1):
            tails[i] = max(block[i], tails[i + 1])
    return True


@compiled(nogil=True, allocates=False)
def _rolling_deviation(series: Matrix, out: Matrix, window: int) -> bool:
    """Write to `out` the sample standard deviation of the last `window` values of one symbol's series.

    The running sums are of distances from a nearby value, `origin`, which keeps them accurate. Return False on meeting
    a NaN, so that `each_symbol` calls this again without the gaps.
    """
    origin = total = squares = 0.0
    for i in range(len(series)):
        if np.isnan(series[i]):
            return False
        leaving = series[i - window] - origin if i >= window else 0.0
        total -= leaving
        squares -= leaving**2
        # Start the sums afresh near the data now and then, so that rounding cannot build up.
        if i % window == 0 or _is_inaccurate(squares, leaving**2):
            origin = series[i]
            total = squares = 0.0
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

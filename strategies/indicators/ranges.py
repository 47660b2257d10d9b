"""This module holds the channels, oscillators and volume indicators, which use more of a bar than its close."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.indicators.cache import cached
from strategies.indicators.pandas_support import accepts_frame
from strategies.indicators.technical import Bands, atr, ema, lag, rolling_high, rolling_low, sma, true_range, wilder


class Directions(NamedTuple):
    """The result of `directional`: +DI and −DI, each from 0 to 100."""

    plus: Matrix
    minus: Matrix


class Stochastic(NamedTuple):
    """The result of `stochastic`: the %K line and its average %D, each from 0 to 100."""

    k: Matrix
    d: Matrix


@accepts_frame
def directional(bars: Bars, window: int = 14) -> Directions:
    """Return Wilder's directional indicators +DI and −DI, as `.plus` and `.minus`.

    They are the percentage of the true range, smoothed over `window` bars, that was a move up or a move down.
    """

    def smoothed(moves: Matrix) -> Matrix:
        """Return Wilder's average of `moves`. As in TA-Lib, a symbol's first bar counts as no move."""
        return wilder("directional", np.where(np.isnan(bars.close), np.nan, np.nan_to_num(moves)), window)

    up = bars.high - lag(bars.high)
    down = lag(bars.low) - bars.low
    average_range = smoothed(true_range(bars))
    average_range[np.isnan(lag(average_range))] = np.nan  # TA-Lib gives its first value one bar after the average's
    plus = smoothed(np.where(up > np.maximum(down, 0), up, 0))
    minus = smoothed(np.where(down > np.maximum(up, 0), down, 0))
    return Directions(_percent(plus, average_range, 0), _percent(minus, average_range, 0))


@accepts_frame
@cached
def adx(bars: Bars, window: int = 14) -> Matrix:
    """Return Wilder's average directional index: the strength of a trend in either direction, from 0 to 100."""
    plus, minus = directional(bars, window)
    return wilder("adx", _percent(np.abs(plus - minus), plus + minus, 0), window)


@accepts_frame
def stochastic(bars: Bars, window: int = 14, smooth: int = 3, signal: int = 3) -> Stochastic:
    """Return the stochastic oscillator: where the close lies in the range of the last `window` bars, from 0 to 100.

    `.k` is the mean of that position over `smooth` bars, so `smooth=1` gives the fast stochastic. `.d` is the mean of
    `.k` over `signal` bars. The position is 50 if the high and the low of the range are equal.
    """
    lowest, _, highest = donchian(bars, window)
    k = sma(_percent(bars.close - lowest, highest - lowest, 50), smooth)
    return Stochastic(k, sma(k, signal))


@accepts_frame
def donchian(bars: Bars, window: int = 20) -> Bands:
    """Return the Donchian channel: the lowest low and the highest high of the last `window` bars, and their midpoint.

    The current bar is in the window, so test for a breakout against `lag(channel.upper)`.
    """
    lower = rolling_low(bars.low, window)
    upper = rolling_high(bars.high, window)
    return Bands(lower, (lower + upper) / 2, upper)


@accepts_frame
def keltner(bars: Bars, window: int = 20, width: float = 2.0, atr_window: int = 10) -> Bands:
    """Return the Keltner channel: the close's exponential average, with bands `width` average true ranges from it."""
    middle = ema(bars.close, window)
    distance = width * atr(bars, atr_window)
    return Bands(middle - distance, middle, middle + distance)


@accepts_frame
@cached
def obv(bars: Bars) -> Matrix:
    """Return on-balance volume: a running total of the volume of rising bars, minus the volume of falling bars.

    The total starts at the volume of the symbol's first bar.
    """
    direction = np.sign(np.nan_to_num(bars.close - lag(bars.close), nan=1.0))
    flow = direction * bars.volume
    return np.where(np.isnan(flow), np.nan, np.nancumsum(flow, axis=0))


@accepts_frame
@cached
def vwap(bars: Bars, window: int | None = None) -> Matrix:
    """Return the volume-weighted average price, where a bar's price is (high + low + close) / 3.

    The average is over the last `window` bars. Without a window it is over the day so far, which needs intraday bars.
    """
    value_traded = (bars.high + bars.low + bars.close) / 3 * bars.volume
    if window is not None:
        total_value = sma(value_traded, window)
        total_volume = sma(bars.volume, window)
    elif bars.intraday or len(bars) == 1:
        total_value = pd.DataFrame(value_traded).groupby(bars.timeline.days).cumsum().to_numpy()
        total_volume = pd.DataFrame(bars.volume).groupby(bars.timeline.days).cumsum().to_numpy()
    else:
        raise InputError(
            "vwap starts afresh each session, which takes intraday bars. Give it a window: vwap(bars, 20)."
        )
    return np.asarray(
        np.divide(total_value, total_volume, out=np.full(total_value.shape, np.nan), where=total_volume > 0)
    )


def _percent(part: Matrix, whole: Matrix, if_empty: float) -> Matrix:
    """Return `part` as a percentage of `whole`, and `if_empty` wherever `whole` is 0."""
    return np.asarray(np.divide(100 * part, whole, out=np.full(whole.shape, float(if_empty)), where=whole != 0))

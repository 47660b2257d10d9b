"""Indicators of the whole bar: its high and low, and its volume."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.indicators.cache import cached
from strategies.indicators.labels import of_bars
from strategies.indicators.technical import Bands, atr, ema, lag, rolling_high, rolling_low, sma, true_range, wilder


class Directions(NamedTuple):
    plus: Matrix
    minus: Matrix


class Stochastic(NamedTuple):
    k: Matrix
    d: Matrix


@of_bars
def directional(bars: Bars, window: int = 14) -> Directions:
    """Wilder's +DI and −DI: the share of the true range that was a move up or down, from 0 to 100."""
    up, down = bars.high - lag(bars.high), lag(bars.low) - bars.low

    def smoothed(moves: Matrix) -> Matrix:
        # A symbol's first bar counts as no move, which is how TA-Lib starts these sums.
        return wilder("directional", np.where(np.isnan(bars.close), np.nan, np.nan_to_num(moves)), window)

    reach = smoothed(true_range(bars))
    reach[np.isnan(lag(reach))] = np.nan
    plus, minus = (smoothed(np.where((a > b) & (a > 0), a, 0)) for a, b in ((up, down), (down, up)))
    return Directions(_percent(plus, reach, 0), _percent(minus, reach, 0))


@of_bars
@cached
def adx(bars: Bars, window: int = 14) -> Matrix:
    """Wilder's average directional index: how strong a trend is, either way, from 0 to 100."""
    plus, minus = directional(bars, window)
    return wilder("adx", _percent(np.abs(plus - minus), plus + minus, 0), window)


@of_bars
def stochastic(bars: Bars, window: int = 14, smooth: int = 3, signal: int = 3) -> Stochastic:
    """Where the close is in the range of the last `window` bars, from 0 to 100; 50 if that range is empty.

    `k` is the mean of that over `smooth` bars, so 1 gives the fast stochastic. `d` is the mean of `k` over `signal`.
    """
    lowest, _, highest = donchian(bars, window)
    k = sma(_percent(bars.close - lowest, highest - lowest, 50), smooth)
    return Stochastic(k, sma(k, signal))


@of_bars
def donchian(bars: Bars, window: int = 20) -> Bands:
    """The lowest low and highest high of the last `window` bars. This bar is one of them, so a breakout needs `lag`."""
    lower, upper = rolling_low(bars.low, window), rolling_high(bars.high, window)
    return Bands(lower, (lower + upper) / 2, upper)


@of_bars
def keltner(bars: Bars, window: int = 20, width: float = 2.0, atr_window: int = 10) -> Bands:
    """The exponential average of the close, and `width` average true ranges each side of it."""
    middle, reach = ema(bars.close, window), width * atr(bars, atr_window)
    return Bands(middle - reach, middle, middle + reach)


@of_bars
@cached
def obv(bars: Bars) -> Matrix:
    """On-balance volume: the first bar's, plus that of each bar that rose, less that of each that fell."""
    direction = np.sign(np.nan_to_num(bars.close - lag(bars.close), nan=1.0))
    flow = direction * bars.volume
    return np.where(np.isnan(flow), np.nan, np.nancumsum(flow, axis=0))


@of_bars
@cached
def vwap(bars: Bars, window: int | None = None) -> Matrix:
    """The mean of (high + low + close) / 3, weighted by volume: over `window` bars, or else over the session so far."""
    money = (bars.high + bars.low + bars.close) / 3 * bars.volume
    if window is not None:
        paid, shares = sma(money, window), sma(bars.volume, window)
    elif bars.intraday or len(bars) == 1:
        paid, shares = (
            pd.DataFrame(each).groupby(bars.timeline.days).cumsum().to_numpy() for each in (money, bars.volume)
        )
    else:
        raise InputError(
            "vwap starts afresh each session, which takes intraday bars. Give it a window: vwap(bars, 20)."
        )
    return np.asarray(np.divide(paid, shares, out=np.full(paid.shape, np.nan), where=shares > 0))


def _percent(part: Matrix, whole: Matrix, if_empty: float) -> Matrix:
    return np.asarray(np.divide(100 * part, whole, out=np.full(whole.shape, float(if_empty)), where=whole != 0))

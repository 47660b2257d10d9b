"""This module holds `crossover` and `rise-fall`, two trend-following strategies that need no training."""

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.constants import TOLERANCE
from strategies.contract import strategy
from strategies.eligibility import share_equally
from strategies.indicators.selection import above
from strategies.indicators.technical import sma


def _crossover_figures(bars: Bars, fast: int, slow: int) -> dict[str, Matrix]:
    """Return the two moving averages that `signals` and `plot` show for `crossover`, scaled to traded prices."""
    as_traded = bars.traded.close[-1] / bars.close[-1]
    return {
        "fast average": sma(bars.close, fast) * as_traded,
        "slow average": sma(bars.close, slow) * as_traded,
    }


def _crossover_reasons(fast: int, slow: int) -> tuple[str, str]:
    """Return the texts that trade lists show for an entry and for an exit of `crossover`."""
    return f"{fast}-bar average rose above the {slow}-bar", f"{fast}-bar average fell to the {slow}-bar or below"


@strategy(explain=_crossover_figures, reasons=_crossover_reasons, needs="as many bars as its slow average")
def crossover(bars: Bars, fast: int = 10, slow: int = 30) -> Matrix:
    """Hold a stock while its fast average is above its slow one.

    The averages are the means of the last `fast` and the last `slow` closes. Each stock that is held gets 1/N.
    """
    return share_equally(above(sma(bars.close, fast), sma(bars.close, slow)), bars)


def _rise_fall_figures(bars: Bars, rise: float, fall: float) -> dict[str, Matrix]:
    """Return the traded price at which `rise-fall` would next buy or sell each symbol, for `signals` to show."""
    targets, levels = _run_rise_fall(bars, rise, fall)
    levels *= bars.traded.close[-1] / bars.close[-1]
    return {
        "buy at": np.where(targets[-1] == 0, levels, np.nan),
        "sell at": np.where(targets[-1] > 0, levels, np.nan),
    }


def _rise_fall_reasons(rise: float, fall: float) -> tuple[str, str]:
    """Return the texts that trade lists show for an entry and for an exit of `rise-fall`."""
    return f"rose {rise * 100:g}% from its low", f"fell {fall * 100:g}% from its high"


@strategy(explain=_rise_fall_figures, reasons=_rise_fall_reasons)
def rise_fall(bars: Bars, rise: float = 0.05, fall: float = 0.05) -> Matrix:
    """Buy once a stock is `rise` above its low, and sell once it is `fall` below its high.

    `rise` and `fall` are fractions. The low is the lowest close since the last sale, and the high is the highest close
    since the purchase. Each stock that is held gets 1/N.
    """
    is_held, _ = _run_rise_fall(bars, rise, fall)
    return share_equally(is_held, bars)


def _run_rise_fall(bars: Bars, rise: float, fall: float) -> tuple[Matrix, Matrix]:
    """Run the rise-fall rule, and return a `time × symbol` array that is 1 where a symbol is held and 0 where not.

    The second result is each symbol's trigger level after the last row: the close that would cause its next trade.
    """
    if not (0 <= rise <= 1 and 0 <= fall < 1):
        raise InputError(f"rise and fall are fractions from 0 to 1 (0.05 is 5%), not {rise:g} and {fall:g}.")
    up = (1.0 + rise) * (1 - TOLERANCE)
    down = (1.0 - fall) * (1 + TOLERANCE)
    closes = bars.close.T
    targets = np.empty(closes.shape)
    levels = np.empty(len(closes))
    _track_triggers(closes, up, down, targets, levels)
    return targets.T, levels


@compiled(nogil=True, allocates=False)
def _track_triggers(closes: Matrix, up: float, down: float, targets: Matrix, levels: Matrix) -> None:
    """Buy at `up` times the lowest close since the last sale, and sell at `down` times the highest since the buy.

    `closes` and `targets` are `symbol × time`. `targets` gets 1 while a symbol is held, 0 while it is not, and NaN
    without a bar. `levels` gets the price at which each symbol would trade next.
    """
    for symbol in range(len(closes)):
        level = np.inf
        is_held = False
        for row in range(closes.shape[1]):
            close = closes[symbol, row]
            if np.isnan(close):
                targets[symbol, row] = np.nan
                continue
            if close <= level if is_held else close >= level:
                is_held = not is_held
                level = close * (down if is_held else up)
            elif is_held:
                level = max(level, close * down)
            else:
                level = min(level, close * up)
            targets[symbol, row] = 1.0 if is_held else 0.0
        levels[symbol] = level

"""Two trend rules with nothing to fit: `crossover` and `rise-fall`."""

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.constants import TOLERANCE
from strategies.contract import strategy
from strategies.eligibility import share_equally
from strategies.indicators.selection import above
from strategies.indicators.technical import sma


def _averages(bars: Bars, fast: int, slow: int) -> dict[str, Matrix]:
    as_traded = bars.traded.close[-1] / bars.close[-1]
    return {
        "fast average": sma(bars.close, fast) * as_traded,
        "slow average": sma(bars.close, slow) * as_traded,
    }


def _crossings(fast: int, slow: int) -> tuple[str, str]:
    return f"{fast}-bar average rose above the {slow}-bar", f"{fast}-bar average fell to the {slow}-bar or below"


@strategy(explain=_averages, reasons=_crossings, needs="as many bars as its slow average")
def crossover(bars: Bars, fast: int = 10, slow: int = 30) -> Matrix:
    """Hold a stock while its fast average is above its slow one."""
    return share_equally(above(sma(bars.close, fast), sma(bars.close, slow)), bars)


def _triggers(bars: Bars, rise: float, fall: float) -> dict[str, Matrix]:
    targets, levels = _follow_all(bars, rise, fall)
    levels *= bars.traded.close[-1] / bars.close[-1]
    return {
        "buy at": np.where(targets[-1] == 0, levels, np.nan),
        "sell at": np.where(targets[-1] > 0, levels, np.nan),
    }


def _turns(rise: float, fall: float) -> tuple[str, str]:
    return f"rose {rise * 100:g}% from its low", f"fell {fall * 100:g}% from its high"


@strategy(explain=_triggers, reasons=_turns)
def rise_fall(bars: Bars, rise: float = 0.05, fall: float = 0.05) -> Matrix:
    """Buy once a stock is `rise` above its low, and sell once it is `fall` below its high."""
    return share_equally(_follow_all(bars, rise, fall)[0], bars)


def _follow_all(bars: Bars, rise: float, fall: float) -> tuple[Matrix, Matrix]:
    """Return 1 where the rule is in and 0 where it is out, and each symbol's trigger level after the last row."""
    if not (0 <= rise <= 1 and 0 <= fall < 1):
        raise InputError(f"rise and fall are fractions from 0 to 1 (0.05 is 5%), not {rise:g} and {fall:g}.")
    up = (1.0 + rise) * (1 - TOLERANCE)
    down = (1.0 - fall) * (1 + TOLERANCE)
    closes = bars.close.T
    targets = np.empty(closes.shape)
    levels = np.empty(len(closes))
    _follow(closes, up, down, targets, levels)
    return targets.T, levels


@compiled(nogil=True, allocates=False)
def _follow(closes: Matrix, up: float, down: float, targets: Matrix, levels: Matrix) -> None:
    """Buy at `up` times the lowest close since the last sale, and sell at `down` times the highest since the buy."""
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

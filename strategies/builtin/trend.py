"""Two trend rules with nothing to fit: `crossover` and `rise-fall`."""

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.pointers import at
from sinnbot_runtime.vectors import LANES, extremes
from strategies.constants import TOLERANCE
from strategies.contract import Fill, strategy, vectorised
from strategies.eligibility import share_equally
from strategies.indicators.cache import BUDGET
from strategies.indicators.selection import above, mark_above
from strategies.indicators.technical import sma


def _averages(bars: Bars, fast: int, slow: int) -> dict[str, Matrix]:
    as_traded = bars.traded.close[-1] / bars.close[-1]
    return {
        "fast average": sma(bars.close, fast) * as_traded,
        "slow average": sma(bars.close, slow) * as_traded,
    }


def _crossings(fast: int, slow: int) -> tuple[str, str]:
    return f"{fast}-bar average rose above the {slow}-bar", f"{fast}-bar average fell to the {slow}-bar or below"


def _crossovers(bars: Bars, fast: list[int], slow: list[int]) -> Fill | None:
    if (len(fast) + len(slow)) * bars.close.nbytes > BUDGET:
        return None
    averages = np.empty((len(fast) + len(slow), bars.close.size))
    for average, window in zip(averages, fast + slow, strict=True):
        average[:] = sma(bars.close, window).ravel("F")

    def fill(choices: NDArray[np.int64], targets: Matrix) -> None:
        _cross_each(averages, len(fast), choices, targets.reshape(len(targets), -1))
        share_equally(targets, bars)

    return fill


@compiled(nogil=True, allocates=False)
def _cross_each(averages: Matrix, first_slow: int, choices: NDArray[np.int64], targets: Matrix) -> None:
    for i in range(len(choices)):
        mark_above(averages[choices[i, 0]], averages[first_slow + choices[i, 1]], targets[i])


@vectorised(_crossovers)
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


def _rise_falls(bars: Bars, rise: list[float], fall: list[float]) -> Fill:
    ups, downs = np.array([_factors(each, 0)[0] for each in rise]), np.array([_factors(0, each)[1] for each in fall])

    def fill(choices: NDArray[np.int64], targets: Matrix) -> None:
        _follow_each(bars.close.T, ups, downs, choices, targets, np.empty(len(bars.symbols)))
        share_equally(targets, bars)

    return fill


@compiled(nogil=True, allocates=False)
def _follow_each(
    closes: Matrix, ups: Matrix, downs: Matrix, choices: NDArray[np.int64], targets: Matrix, levels: Matrix
) -> None:
    for i in range(len(choices)):
        _follow(closes, ups[choices[i, 0]], downs[choices[i, 1]], targets[i], levels)


@vectorised(_rise_falls)
@strategy(explain=_triggers, reasons=_turns)
def rise_fall(bars: Bars, rise: float = 0.05, fall: float = 0.05) -> Matrix:
    """Buy once a stock is `rise` above its low, and sell once it is `fall` below its high."""
    return share_equally(_follow_all(bars, rise, fall)[0], bars)


def _follow_all(bars: Bars, rise: float, fall: float) -> tuple[Matrix, Matrix]:
    """1 where the rule is in and 0 where it is out, and each symbol's trigger level after the last row."""
    closes = bars.close.T
    targets, levels = np.empty(closes.shape), np.empty(len(closes))
    _follow(closes, *_factors(rise, fall), targets, levels)
    return targets.T, levels


def _factors(rise: float, fall: float) -> tuple[float, float]:
    """From a low to the price that buys, and from a high to the one that sells."""
    if not (0 <= rise <= 1 and 0 <= fall < 1):
        raise InputError(f"rise and fall are fractions from 0 to 1 (0.05 is 5%), not {rise:g} and {fall:g}.")
    return (1.0 + rise) * (1 - TOLERANCE), (1.0 - fall) * (1 + TOLERANCE)


@compiled(nogil=True, allocates=False)
def _follow(closes: Matrix, up: float, down: float, targets: Matrix, levels: Matrix) -> None:
    for symbol in range(len(closes)):
        close, target = closes[symbol], targets[symbol]
        start, level, inside = 0, np.inf, False
        while True:
            turn, level = _next_turn(close, start, level, -1.0 if inside else 1.0, down if inside else up)
            weight = 1.0 if inside else 0.0
            for row in range(np.uint64(start), np.uint64(turn)):
                target[row] = np.nan if np.isnan(close[row]) else weight
            if turn == len(close):
                break
            start, inside = turn + 1, not inside
            target[turn], level = 1 - weight, close[turn] * (down if inside else up)
        levels[symbol] = level


@inlined
def _next_turn(close: Matrix, start: int, level: float, side: float, factor: float) -> tuple[int, float]:
    """Let the trigger level trail the price, up to the row that crosses it: upward for side 1, downward for -1."""
    level *= side
    for first in range(start, len(close), LANES):
        if first + LANES <= len(close):  # in most stretches, no order of the prices could make a turn
            low, high = extremes(at(close, first))
            least, most = (low, high) if side > 0 else (-high, -low)
            if most < min(level, least * factor):
                level = min(level, least * factor)
                continue
        for row in range(np.uint64(first), np.uint64(min(first + LANES, len(close)))):
            price = close[row] * side
            if price >= level:
                return np.int64(row), level * side  # type: ignore[return-value]
            level = price * factor if price * factor < level else level
    return len(close), level * side

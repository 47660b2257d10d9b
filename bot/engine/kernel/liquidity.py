"""This module estimates which bars can be traded on, and how far an order moves the price. It never looks ahead.

Impact follows the square-root law: IMPACT × volatility × √(shares / the bar's volume).
"""

import numpy as np

from bot.engine.kernel.records import Event, Floats, Impacts, Records
from sinnbot_runtime.compiling import compiled, inlined
from strategies.constants import IMPACT

MEMORY = 20  # bars over which the true range is averaged
RANGES_PER_DEVIATION = 1.6  # a random walk's mean range, in standard deviations
LEAST_VOLATILITY = 1e-4
LONGEST_SILENCE = 20  # bars in a row that move with no volume, after which the source has stopped reporting it


@compiled(nogil=True, allocates=False)
def estimate_liquidity(
    high: Floats, low: Floats, close: Floats, volume: Floats, splits: Records[Event], impact: Impacts
) -> None:
    """Fill in the `impact` of a `Market`. The `splits` are in order of symbol, and then of row.

    A volume of zero means that nobody traded, unless the symbol is like an index: its price moves without volume,
    and at most one stray bar has had any.
    """
    split = 0
    for symbol in range(len(close)):
        last_close = usual_range = 0.0
        bars = 0
        with_volume = 0  # bars that had a volume, since the last long silence
        silence = 0  # bars in a row that moved with no volume
        moves_silently = False  # whether any bar ever has
        for row in range(close.shape[1]):
            bar = symbol, row
            if np.isnan(close[bar]):
                impact[bar] = np.nan
                continue
            if split < len(splits) and splits[split].row == row and splits[split].symbol == symbol:
                last_close /= splits[split].value
                split += 1
            before = last_close if bars else close[bar]
            true_range = 1 - min(low[bar], before) / max(high[bar], before)
            shares = volume[bar]
            silence = silence + 1 if shares == 0 and true_range > 0 else 0
            moves_silently |= silence > 0
            with_volume = 0 if silence >= LONGEST_SILENCE else with_volume + (shares > 0)
            impact[bar] = _impact(usual_range, shares) if with_volume > int(moves_silently) else 0.0
            last_close = close[bar]
            bars += 1
            usual_range += (true_range - usual_range) * (1 / min(bars, MEMORY))


@inlined
def _impact(usual_range: float, volume: float) -> float:
    """Return the fraction by which an order of one share moves the price on a bar with this volume.

    `usual_range` is the average true range, as a fraction of the price. The answer is NaN if nobody traded, and 0 if
    the bar's volume is missing.
    """
    if volume > 0:
        volatility = max(usual_range / RANGES_PER_DEVIATION, LEAST_VOLATILITY)
        return float(IMPACT * volatility / np.sqrt(volume))
    return np.nan if volume == 0 else 0.0

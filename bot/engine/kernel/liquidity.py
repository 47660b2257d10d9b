"""Which bars can be traded on, and how far an order moves the price. Nothing here depends on a later bar.

Impact follows the square-root law: IMPACT × volatility × √(shares / the bar's volume).
"""

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.records import Event, Floats, Record, Records
from sinnbot_runtime.compiling import compiled
from strategies.constants import IMPACT

MEMORY = 20  # bars over which the true range is averaged
RANGES_PER_DEVIATION = 1.6  # a random walk's mean range, in standard deviations
LEAST_VOLATILITY = 1e-4
LONGEST_SILENCE = 20  # bars in a row that move with no volume, after which the source has stopped reporting it


class Liquidity(Record):
    """What is known of one symbol's trading so far."""

    close: float  # its last
    usual_range: float
    bars: int
    with_volume: int  # bars, since the last long silence
    silence: int  # bars in a row that moved with no volume
    moves_silently: bool  # whether any ever has


@compiled(nogil=True, allocates=False)
def estimate_liquidity(
    high: Floats,
    low: Floats,
    close: Floats,
    volume: Floats,
    splits: Records[Event],
    first: int,
    so_far: Records[Liquidity],
    impact: NDArray[np.float32],
) -> None:
    """Fill in the `impact` of a `Market` from row `first` on. The `splits` on those rows are by symbol, then row.

    A volume of zero means that nobody traded, unless the symbol is like an index: its price moves without volume,
    and at most one stray bar has had any.
    """
    split = 0
    for symbol in range(close.shape[0]):
        known = so_far[symbol]
        before, usual_range, bars = known.close, known.usual_range, int(known.bars)
        with_volume, silence, moves_silently = int(known.with_volume), int(known.silence), known.moves_silently
        for row in range(np.uint64(first), np.uint64(close.shape[1])):
            if np.isnan(close[symbol, row]):
                impact[symbol, row] = np.nan
                continue
            if split < len(splits) and splits[split].row == row and splits[split].symbol == symbol:
                before /= splits[split].value
                split += 1
            before, impact[symbol, row] = before if bars else close[symbol, row], 0.0
            true_range = 1 - min(low[symbol, row], before) / max(high[symbol, row], before)
            shares = volume[symbol, row]
            silence = silence + 1 if shares == 0 and true_range > 0 else 0
            moves_silently |= silence > 0
            with_volume = 0 if silence >= LONGEST_SILENCE else with_volume + (shares > 0)
            if with_volume > (1 if moves_silently else 0):
                if shares == 0:
                    impact[symbol, row] = np.nan
                elif shares > 0:
                    volatility = max(usual_range / RANGES_PER_DEVIATION, LEAST_VOLATILITY)
                    impact[symbol, row] = IMPACT * volatility / np.sqrt(shares)
            before, bars = close[symbol, row], bars + 1
            usual_range += (true_range - usual_range) * (1 / min(bars, MEMORY))
        known.close, known.usual_range, known.bars = before, usual_range, bars
        known.with_volume, known.silence, known.moves_silently = with_volume, silence, moves_silently

"""Recognises two sets of bars as the same prices, though a file was trimmed, extended, mended or renamed."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from data.bars import Bars

SAMPLED_BARS = 1024
LEAST_SHARED_BARS = 30
AGREEMENT = 0.95  # of the shared bars, whatever the symbols are called. Unrelated prices agree on half.
AGREEMENT_WITH_SAME_SYMBOLS = 0.75  # if most of the symbols are the same, as when one was added or dropped


class PriceSignature(NamedTuple):
    """The direction of the market on a sample of bars. The trial log uses it to recognise prices."""

    symbols: tuple[str, ...]
    seconds: NDArray[np.int64]  # the times of a sample of the bars, rising
    directions: NDArray[np.int8]  # on each: 1 if the symbols rose on average, -1 if they fell, else 0

    @classmethod
    def of(cls, bars: "Bars") -> "PriceSignature":
        """Return the signature of these bars.

        The sample is of the times with the lowest hashes, so two spans that overlap pick the same bars in the overlap.
        """
        seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
        rows = np.arange(1, len(bars))
        if len(rows) > SAMPLED_BARS:
            rows = np.sort(rows[np.argpartition(_hashed(seconds[1:]), SAMPLED_BARS)[:SAMPLED_BARS]])
        moves = bars.close.T.take(rows, axis=1) / bars.close.T.take(rows - 1, axis=1) - 1
        known = ~np.isnan(moves).all(axis=0)
        directions = np.sign(np.nansum(moves, axis=0)).astype(np.int8)
        return cls(tuple(sorted(bars.symbols)), seconds[rows][known], directions[known])

    def matches(self, other: "PriceSignature") -> bool:
        """Return whether two signatures agree on enough of their shared bars to be of the same prices."""
        _, ours, theirs = np.intersect1d(self.seconds, other.seconds, assume_unique=True, return_indices=True)
        if len(ours) < LEAST_SHARED_BARS:
            return False
        agreement = float(np.mean(self.directions[ours] == other.directions[theirs]))
        shared_symbols = len(set(self.symbols) & set(other.symbols))
        if 2 * shared_symbols > max(len(self.symbols), len(other.symbols)):
            return agreement >= AGREEMENT_WITH_SAME_SYMBOLS
        return agreement >= AGREEMENT


def _hashed(seconds: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Scramble times by Fibonacci hashing. Stored signatures depend on this function, so it must never change."""
    return seconds.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)

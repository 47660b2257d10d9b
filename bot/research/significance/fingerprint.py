"""Telling that two sets of bars are the same prices, though a file was trimmed, extended, mended or renamed."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from data.bars import Bars

SAMPLED_BARS = 1024
LEAST_SHARED_BARS = 30
AGREEMENT = 0.95  # of the shared bars, whatever the symbols are called. Unrelated prices agree on half.
AGREEMENT_OF_NAMESAKES = 0.75  # if most of the symbols are the same, as when one was added or dropped


class Fingerprint(NamedTuple):
    symbols: tuple[str, ...]
    seconds: NDArray[np.int64]  # the times of a sample of the bars, rising
    directions: NDArray[np.int8]  # on each: 1 if the symbols rose on average, -1 if they fell, else 0

    @classmethod
    def of(cls, bars: "Bars") -> "Fingerprint":
        """The sample is of the times with the lowest hashes, so two spans that overlap pick the same bars there."""
        seconds = bars.times.to_numpy().astype("datetime64[s]").view(np.int64)
        rows = np.arange(1, len(bars))
        if len(rows) > SAMPLED_BARS:
            rows = np.sort(rows[np.argpartition(_hashed(seconds[1:]), SAMPLED_BARS)[:SAMPLED_BARS]])
        moves = bars.close.T.take(rows, axis=1) / bars.close.T.take(rows - 1, axis=1) - 1
        known = ~np.isnan(moves).all(axis=0)
        directions = np.sign(np.nansum(moves, axis=0)).astype(np.int8)
        return cls(tuple(sorted(bars.symbols)), seconds[rows][known], directions[known])

    def matches(self, other: "Fingerprint") -> bool:
        _, ours, theirs = np.intersect1d(self.seconds, other.seconds, assume_unique=True, return_indices=True)
        if len(ours) < LEAST_SHARED_BARS:
            return False
        agreement = float(np.mean(self.directions[ours] == other.directions[theirs]))
        namesakes = len(set(self.symbols) & set(other.symbols))
        if 2 * namesakes > max(len(self.symbols), len(other.symbols)):
            return agreement >= AGREEMENT_OF_NAMESAKES
        return agreement >= AGREEMENT


def _hashed(seconds: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Fibonacci hashing. Stored fingerprints depend on it, so it must never change."""
    return seconds.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)

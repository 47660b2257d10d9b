"""Decide whether a step in a price is a split, a dividend, a change of unit, or unknown.

The file checks, the price store and the daemon all ask here, so they share one set of thresholds.
A step is the price before divided by the price after, so a 2-for-1 split is a step of 2.
"""

import math
from collections.abc import Iterable
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

NOISE = 1e-5  # Two copies of a price that differ by a smaller share than this are the same price.
LEAST_SPLIT = 1.22  # A smaller split cannot be told from a dividend or from an ordinary day's move.
NEAR = 10  # A vendor can misdate an event by this many bars.
COMMON_SPLITS = (1.5, 2.0, 3.0, 4.0, 5.0, 10.0)

_FRACTIONAL_SPLITS = (5 / 4, 4 / 3, 5 / 3, 3 / 2, 5 / 2, 7 / 2)
_DIVIDEND_BESIDE_SPLIT = 0.02  # A dividend of up to this share of the price may fall on the day of a split.
_MISFIT = 0.3  # A step may miss an event by this share of the event's size, as logarithms, and still show it.
_WILDEST_MOVE = 1.8  # A market seldom moves a price further than this in one bar.


class StepKind(Enum):
    MOVE = auto()  # The market moved the price.
    SPLIT = auto()
    DIVIDEND = auto()
    UNIT = auto()  # The price is counted in another unit, such as pence for pounds, or a share without its spin-off.
    UNKNOWN = auto()  # The step may be a split that nobody has listed, or a real crash.


class Explanation(NamedTuple):
    kind: StepKind
    split: float = 1.0  # New shares for each old one. The rest of an exact SPLIT or DIVIDEND step is cash.


def reconcile(step: float, listed: Iterable[float] = (), noise: float | None = None) -> Explanation:
    """Say what a step in a price is. `listed` has the ratios of the splits that the vendor lists near the step.

    Pass `noise` if the step is exact up to that much rounding, as it is between two copies of the same prices.
    Without `noise` the step is between two traded prices. It then includes a move of the market, so a split that is
    not listed is never guessed.
    """
    for ratio in listed:
        if is_about(step, ratio) and (is_large(ratio) if noise is None else math.log(ratio / step) <= noise):
            return Explanation(StepKind.SPLIT, ratio)
    size = max(step, 1 / step)
    if noise is not None:
        return _from_size(step, size, noise)
    if 70 < size < 140:
        return Explanation(StepKind.UNIT)
    is_three_for_two = abs(1.5 / step - 1) < 0.015
    return Explanation(StepKind.UNKNOWN if size > _WILDEST_MOVE or is_three_for_two else StepKind.MOVE)


def is_large(step: float) -> bool:
    """Whether a step, up or down, is large enough to be a split."""
    return not 1 / LEAST_SPLIT <= step <= LEAST_SPLIT


def is_about(step: float, ratio: float) -> bool:
    """Whether a step in a price shows an event of this ratio, by being much nearer to it than to no change at all."""
    return step > 0 and abs(math.log(step / ratio)) < _MISFIT * abs(math.log(ratio))


def simple_ratio(ratio: float, tolerance: float = 1e-4) -> float | None:
    """Return the ratio of small whole numbers, such as 3:2 or 1:10, that `ratio` stands for, if there is one."""
    fraction = Fraction(max(ratio, 1 / ratio)).limit_denominator(20)
    simple = float(fraction if ratio >= 1 else 1 / fraction)
    return simple if abs(simple / ratio - 1) < tolerance else None


def _from_size(step: float, size: float, noise: float) -> Explanation:
    """Say from its size alone whether a vendor rescaled its prices for a dividend, a split or a change of unit.

    `step` is the old price divided by the new one, and is exact up to `noise`. `size` is the step or its inverse,
    whichever is above 1.
    """
    if not is_large(step):
        return Explanation(StepKind.DIVIDEND if step > 1 else StepKind.UNIT)
    for factor in round(size), *_FRACTIONAL_SPLITS:
        ratio = float(factor) if step > 1 else 1 / factor
        dividend = _DIVIDEND_BESIDE_SPLIT if factor == round(factor) else 0
        if -noise <= math.log(step / ratio) <= noise + dividend:
            return Explanation(StepKind.SPLIT, ratio)
    return Explanation(StepKind.UNIT)

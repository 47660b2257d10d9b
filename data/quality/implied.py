"""The dividends and splits that a close and an adjusted close imply.

Adjusted close / close stays level between events and steps at each, by what the event makes of one share.
A bar's events come from it and earlier bars alone, and multiplying all adjusted closes by one number changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from data.history import Floats

_FLOAT_NOISE = 6e-6  # vendors compute in single precision, or print six digits
_SPLITS = (5 / 4, 4 / 3, 5 / 3, 3 / 2, 5 / 2, 7 / 2)  # beside whole numbers; any other rise is taken for cash
_LEAST_SPLIT = 0.2  # as a logarithm
_RECENT = 250  # bars


class Events(NamedTuple):
    dividend: Floats
    split: Floats
    backward: list[int]  # rows on which the ratio falls by something that is no reverse split
    noise: float  # how far rounding may have put the newest events off, as a share of the price


def implied_events(close: Floats, adjusted: Floats, listed_dividend: Floats, listed_split: Floats) -> Events:
    """Events that give the adjusted close's total return. Listed ones are used where they agree with it."""
    dividend, split = np.zeros(len(close)), np.ones(len(close))
    backward: list[int] = []
    known = (adjusted > 0).nonzero()[0]
    prices, adjusted = (close, adjusted) if len(known) == len(close) else (close[known], adjusted[known])
    level = np.log(adjusted / prices)
    if level.max() - level.min() <= 2 * _FLOAT_NOISE:
        return Events(dividend, split, backward, 2 * _FLOAT_NOISE)
    from data.quality.rounding import find_steps  # compiled, so files without such events need no numba

    noise, steps = np.zeros(len(level)), np.empty(len(level), np.intp)
    steps = steps[: find_steps(prices, adjusted, level, _FLOAT_NOISE, _RECENT, noise, steps)]
    # Each step is measured from the one before, so that rounding errors cancel rather than add up.
    starts = np.concatenate(([0], steps))[:-1]
    sizes, slacks = level[steps] - level[starts], noise[steps] + noise[starts]
    worst = 2 * float(noise[-_RECENT:].max())
    rows = known[steps]
    is_plain = (sizes > 0) & (sizes <= _LEAST_SPLIT) & (listed_dividend[rows] == 0) & (listed_split[rows] == 1)
    dividend[rows[is_plain]] = close[rows[is_plain]] * np.expm1(sizes[is_plain])
    columns = (rows, sizes, slacks, close[rows], prices[steps - 1], listed_dividend[rows], listed_split[rows])
    others = zip(*(column[~is_plain].tolist() for column in columns), strict=True)
    for row, size, slack, price, before, listed, listed_ratio in others:
        ratio = _split_in(size, slack, listed_ratio)
        rest = size - math.log(ratio)
        misfit = abs(math.log1p(listed / price) - rest)
        # Yahoo reinvests at the close before, less the dividend. On a wild day that is far from this close.
        yahoo_misfit = abs(listed * ratio / before + math.expm1(-rest))
        if listed and (misfit <= slack + min(rest / 10, 0.002) or yahoo_misfit <= slack):
            dividend[row] = listed
            if row >= len(close) - _RECENT:
                worst = max(worst, 2 * misfit)
        elif ratio == 1 and rest < 0:  # nobody is charged a dividend, so the loss is taken in shares
            ratio = math.exp(rest)
            backward.append(row)
        elif ratio == 1 or rest > slack:
            dividend[row] = price * math.expm1(rest)
        split[row] = ratio
    return Events(dividend, split, backward, worst)


def _split_in(size: float, slack: float, listed: float) -> float:
    """The split that a step of this logarithm stands for, or 1. A small dividend may share its day."""
    if listed != 1 and -slack <= size - math.log(listed) <= slack + abs(math.log(listed)) / 4:
        return listed
    if not _LEAST_SPLIT < abs(size) < 50:
        return 1.0
    for factor in round(math.exp(abs(size))), *_SPLITS:
        ratio = float(factor) if size > 0 else 1 / factor
        room = 0.02 if factor == round(factor) else 0
        if factor > 1 and -slack <= size - math.log(ratio) <= slack + room:
            return ratio
    return 1.0

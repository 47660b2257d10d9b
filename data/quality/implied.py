"""The dividends and splits that a close and an adjusted close imply.

Adjusted close / close stays level between events and steps at each, by what the event makes of one share.
A bar's events come from it and earlier bars alone, and multiplying all adjusted closes by one number changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import Floats
from data.quality.reconciler import LEAST_SPLIT, reconcile

_FLOAT_NOISE = 6e-6  # vendors compute in single precision, or print six digits
_RECENT = 250  # bars
_WIDEST = 300  # the largest logarithm of adjusted close / close whose steps cannot overflow


class ImpliedEvents(NamedTuple):
    dividend: Floats
    split: Floats
    is_backward: NDArray[np.bool_]  # the rows on which the ratio falls by something that is no reverse split
    noise: float  # how far rounding may have put the newest events off, as a share of the price


def implied_events(close: Floats, adjusted: Floats, listed_dividend: Floats, listed_split: Floats) -> ImpliedEvents:
    """Events that give the adjusted close's total return. Listed ones are used where they agree with it."""
    dividend, split = np.zeros(len(close)), np.ones(len(close))
    is_backward = np.zeros(len(close), bool)
    known = (adjusted > 0).nonzero()[0]
    prices, adjusted = close[known], adjusted[known]
    level = np.log(adjusted / prices).clip(-_WIDEST, _WIDEST)
    if level.max() - level.min() <= 2 * _FLOAT_NOISE:
        return ImpliedEvents(dividend, split, is_backward, 2 * _FLOAT_NOISE)
    from data.quality.rounding import find_steps  # compiled, so files without such events need no numba

    noise, steps = np.zeros(len(level)), np.empty(len(level), np.intp)
    steps = steps[: find_steps(prices, adjusted, level, _FLOAT_NOISE, _RECENT, noise, steps)]
    # Each step is measured from the one before, so that rounding errors cancel rather than add up.
    starts = np.concatenate(([0], steps))[:-1]
    sizes, slacks = level[steps] - level[starts], noise[steps] + noise[starts]
    worst = 2 * float(noise[-_RECENT:].max())
    rows = known[steps]
    # Nearly all steps are small rises with nothing listed. These are dividends, and are booked in one go.
    is_plain = (sizes > 0) & (sizes <= math.log(LEAST_SPLIT)) & (listed_dividend[rows] == 0) & (listed_split[rows] == 1)
    dividend[rows[is_plain]] = close[rows[is_plain]] * np.expm1(sizes[is_plain])
    columns = (rows, sizes, slacks, close[rows], prices[steps - 1], listed_dividend[rows], listed_split[rows])
    others = zip(*(column[~is_plain].tolist() for column in columns), strict=True)
    for row, size, slack, price, before, listed, listed_ratio in others:
        ratio = reconcile(math.exp(size), [listed_ratio], slack).split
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
            is_backward[row] = True
        elif ratio == 1 or rest > slack:
            dividend[row] = price * math.expm1(rest)
        split[row] = ratio
    return ImpliedEvents(dividend, split, is_backward, worst)

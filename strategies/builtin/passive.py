"""The strategies that take no view, and so serve as yardsticks."""

import itertools

import numpy as np

from data.bars import Bars, Matrix
from strategies.context import request_rebalances
from strategies.eligibility import eligible, equal_share
from strategies.indicators.rebalancing import rebalance_rows

EARLY_REBALANCE = 0.05  # the change in the number of members that is worth a trade in every other symbol


def hold(bars: Bars) -> Matrix:
    """Buy an equal share of each symbol once, and keep it."""
    return np.where(np.isnan(bars.traded.close), np.nan, equal_share(bars))


def equal_weight(bars: Bars) -> Matrix:
    """Hold all members equally, and rebalance each quarter.

    In between, a joiner takes a leaver's share, and each waits for the other. Only once the members and
    the shares differ in number by over 5% is the whole account shared out early.
    """
    quarters = rebalance_rows(bars, "quarter")
    request_rebalances(bars, quarters)
    members, by_name = eligible(bars), np.argsort(bars.symbols)
    changes = np.flatnonzero((members[1:] != members[:-1]).any(axis=1)) + 1
    targets = np.zeros(members.shape, order="F")
    held, places = np.zeros(len(bars.symbols), bool), 0
    for row, until in itertools.pairwise([*np.union1d(quarters, changes), len(bars)]):
        if row in quarters or abs(members[row].sum() - places) > places * EARLY_REBALANCE:
            held, places = members[row].copy(), members[row].sum()
        else:
            held &= members[row]
            waiting = by_name[(members[row] & ~held)[by_name]]
            held[waiting[: places - held.sum()]] = True
        targets[row:until] = held / max(places, 1)
    return targets

"""This module holds `hold` and `equal-weight`, which predict nothing and so are yardsticks for other strategies."""

import itertools

import numpy as np

from data.bars import Bars, Matrix
from strategies.context import request_rebalances
from strategies.eligibility import eligible, equal_share
from strategies.indicators.rebalancing import rebalance_rows

EARLY_REBALANCE = 0.05  # a change of over this fraction in the number of members rebalances before the quarter ends


def hold(bars: Bars) -> Matrix:
    """Buy an equal share of each symbol once, and keep it.

    When your own strategy calls this function, the result is an ordinary target of 1/N on every bar.
    """
    return np.where(np.isnan(bars.traded.close), np.nan, equal_share(bars))


def equal_weight(bars: Bars) -> Matrix:
    """Hold all members equally, and rebalance each quarter.

    A rebalance divides the account into one equal slot for each member. Until the next, a symbol that leaves frees its
    slot, and a symbol that joins waits for a free slot. The account is rebalanced early only once the numbers of
    members and of slots differ by over 5%.
    """
    quarters = rebalance_rows(bars, "quarter")
    request_rebalances(bars, quarters)
    members = eligible(bars)
    by_name = np.argsort(bars.symbols)
    changes = np.flatnonzero((members[1:] != members[:-1]).any(axis=1)) + 1
    targets = np.zeros(members.shape, order="F")
    held = np.zeros(len(bars.symbols), bool)
    slots = 0
    for row, until in itertools.pairwise([*np.union1d(quarters, changes), len(bars)]):
        current = members[row]
        if row in quarters or abs(current.sum() - slots) > slots * EARLY_REBALANCE:
            held = current.copy()
            slots = current.sum()
        else:
            held &= current
            waiting = by_name[(current & ~held)[by_name]]
            held[waiting[: slots - held.sum()]] = True
        targets[row:until] = held / max(slots, 1)
    return targets

"""Work out which of the splits that a reply lists are already in its prices.

Yahoo divides all earlier prices by a split's ratio. It may do so days before it lists the split, or days after.
"""

from datetime import date, timedelta

import numpy as np

from data.calendar import ONE_DAY
from data.history import Floats, History
from data.quality.reconciler import StepKind, is_about, reconcile
from data.readers.yahoo.client import Reply
from data.readers.yahoo.reply import local_dates, rescaled

UNSETTLED = timedelta(days=14)  # On either side of a split, the list and the prices may disagree for this long.


def listed(reply: Reply) -> dict[date, float]:
    """Return the ratio of each split in a reply by its day, oldest first. Some splits may be still to come."""
    ratios = reply.frame["Stock Splits"]
    ratios = ratios[(ratios > 0) & (ratios != 1)]
    return dict(zip(local_dates(ratios), ratios, strict=True))


def not_applied(reply: Reply, first_fetched: date) -> list[date]:
    """Return the days of the listed splits that the reply's prices do not yet allow for, going by the reply alone.

    A split that had long settled on the day `first_fetched` is taken to be in the prices.
    """
    since = first_fetched - UNSETTLED
    return [day for day, ratio in listed(reply).items() if day >= since and not _is_applied(reply, day, ratio)]


def restated(held: History, fresh: History, day: date, ratio: float) -> History | None:
    """Return the corrected bars of `held` from before a split, if `fresh` shows that they are off by its ratio."""
    before = held.until(day - ONE_DAY)
    gaps = close_ratios(before, fresh)
    for factor in ratio, 1 / ratio:
        if len(gaps) and all(is_about(gap, factor) for gap in gaps):
            return History(before.times, rescaled(before.values, factor))
    return None


def close_ratios(held: History, fresh: History) -> Floats:
    """Return the fresh close divided by the held close, for each bar that both histories have."""
    return fresh.close[np.isin(fresh.times, held.times)] / held.close[np.isin(held.times, fresh.times)]


def _is_applied(reply: Reply, day: date, ratio: float) -> bool:
    """Whether Yahoo has divided the prices before a split, going by how the close moves across the split's day."""
    traded = reply.frame[reply.frame["Close"] > 0]
    first_after = np.count_nonzero(local_dates(traded) < day)
    before, after = np.split(traded["Close"].to_numpy(), [first_after])
    if not len(before):
        return True
    if not len(after):  # The split is still to come, so the last quote is the price that really traded.
        # A last close that is still near the quote has not been divided by the ratio.
        return not (reply.quote and is_about(before[-1] / reply.quote * ratio, ratio))
    return reconcile(before[-1] / after[0], [ratio]).kind is not StepKind.SPLIT

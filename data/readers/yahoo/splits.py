"""Work out which of the splits that a reply lists are already in its prices.

Yahoo divides all earlier prices by a split's ratio. It may do so days before it lists the split, or days after.
"""

from datetime import date, timedelta

import numpy as np

from data.calendar import ONE_DAY
from data.history import History
from data.quality.reconciler import StepKind, is_about, reconcile
from data.readers.yahoo.client import Reply
from data.readers.yahoo.reply import local_dates, rescaled

UNSETTLED = timedelta(days=14)  # On either side of a split, the list and the prices may disagree for this long.


def listed(reply: Reply) -> dict[date, float]:
    """Return the ratio of each split in a reply by its day, oldest first. Some splits may be still to come."""
    ratios = reply.frame["Stock Splits"]
    ratios = ratios[(ratios > 0) & (ratios != 1)]
    return dict(zip(local_dates(ratios), ratios, strict=True))


def not_applied(reply: Reply, since: date) -> list[date]:
    """Return the days of the splits from `since` on that, by the reply's own evidence, are not yet in its prices."""
    return [day for day, ratio in listed(reply).items() if day >= since and not _is_applied(reply, day, ratio)]


def restated(seen: History, fresh: History, day: date, ratio: float) -> History | None:
    """Return the corrected bars of `seen` from before a split, if `fresh` shows that they are off by its ratio."""
    before = seen.until(day - ONE_DAY)
    _, ours, theirs = np.intersect1d(before.times, fresh.times, return_indices=True)
    gaps = fresh.close[theirs] / before.close[ours]
    for factor in ratio, 1 / ratio:
        if len(gaps) and all(is_about(gap, factor) for gap in gaps):
            return History(before.times, rescaled(before.values, factor))
    return None


def _is_applied(reply: Reply, day: date, ratio: float) -> bool:
    """Whether Yahoo has divided the prices before a split, going by how the close moves across the split's day."""
    closes = reply.frame["Close"]
    closes = closes[closes > 0]
    is_before = local_dates(closes) < day
    before = closes.to_numpy()[is_before]
    after = closes.to_numpy()[~is_before]
    if not len(before):
        return True
    if not len(after):  # The split is still to come, so the last quote is the price that really traded.
        return not (reply.quote and is_about(before[-1] / reply.quote * ratio, ratio))
    return reconcile(before[-1] / after[0], [ratio]).kind is not StepKind.SPLIT

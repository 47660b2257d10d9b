"""Which of the splits that a reply lists are in its prices.

Yahoo divides all earlier prices by a split's ratio. It may do so days before it lists the split, or days after.
"""

from datetime import date, timedelta

import numpy as np

from data.history import MONEY, VOLUME, History
from data.quality.reconciler import StepKind, is_about, reconcile
from data.readers.yahoo.client import Reply

UNSETTLED = timedelta(days=14)  # on either side of a split, the list and the prices may disagree for this long


def listed(reply: Reply) -> dict[date, float]:
    """The ratio of each split, oldest first. Some may be still to come."""
    ratios = reply.frame["Stock Splits"]
    ratios = ratios[(ratios > 0) & (ratios != 1)]
    return {time.date(): float(ratio) for time, ratio in zip(ratios.index, ratios, strict=True)}


def not_applied(reply: Reply, since: date) -> list[date]:
    """The splits from `since` on that, by the reply's own evidence, are not in its prices."""
    recent = {day: ratio for day, ratio in listed(reply).items() if day >= since}
    return [day for day, ratio in recent.items() if not _is_applied(reply, day, ratio)]


def restated(seen: History, fresh: History, day: date, ratio: float) -> History:
    """The bars of `seen` from before a split, if `fresh` shows them to be off by its ratio. Otherwise none."""
    before = seen.until(day - timedelta(days=1))
    _, ours, theirs = np.intersect1d(before.times, fresh.times, return_indices=True)
    gaps = fresh.close[theirs] / before.close[ours]
    for factor in ratio, 1 / ratio:
        if len(gaps) and all(is_about(gap, factor) for gap in gaps):
            values = before.values.copy()
            values[MONEY] *= factor
            values[VOLUME] /= factor
            return before.with_rows(before.times, values)
    return before[:0]


def _is_applied(reply: Reply, day: date, ratio: float) -> bool:
    closes = reply.frame["Close"]
    closes = closes[closes > 0]
    is_before = np.array([time.date() < day for time in closes.index], dtype=bool)
    before, after = closes[is_before].to_numpy(), closes[~is_before].to_numpy()
    if not len(before):
        return True
    if not len(after):  # The split is still to come, so the last quote is the price that really traded.
        return not (reply.quote and is_about(before[-1] / reply.quote * ratio, ratio))
    return reconcile(before[-1] / after[0], [ratio]).kind is not StepKind.SPLIT

"""Which of the splits that a reply lists are in its prices.

Yahoo divides all earlier prices by a split's ratio. It may do so days before it lists the split, or days after.
"""

from datetime import date, timedelta

import numpy as np

from data.history import MONEY, VOLUME, History
from data.yahoo.client import Reply

UNSETTLED = timedelta(days=14)  # on either side of a split, the list and the prices may disagree for this long
_PLAIN_TO_SEE = 1.4  # a smaller split cannot be told from an ordinary day's move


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
        if len(gaps) and _is_about(gaps, factor):
            values = before.values.copy()
            values[MONEY] *= factor
            values[VOLUME] /= factor
            return before.with_rows(before.times, values)
    return before[:0]


def _is_applied(reply: Reply, day: date, ratio: float) -> bool:
    closes = reply.frame["Close"].dropna()
    is_before = np.array([time.date() < day for time in closes.index], dtype=bool)
    before, after = closes[is_before].to_numpy(), closes[~is_before].to_numpy()
    if not len(before):
        return True
    if not len(after):  # the split is still to come, so the last quote is the price that really traded
        return reply.quote is None or not _is_about(before[-1] / reply.quote * ratio, ratio)
    return max(ratio, 1 / ratio) < _PLAIN_TO_SEE or not _is_about(before[-1] / after[0], ratio)


def _is_about(values: np.typing.ArrayLike, factor: float) -> bool:
    """Whether all are much nearer to `factor` than to 1."""
    with np.errstate(all="ignore"):
        return bool((np.abs(np.log(np.divide(values, factor))) < abs(np.log(factor)) / 4).all())

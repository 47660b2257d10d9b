"""Put a vendor's fresh copy of a symbol's bars into the units of the bars that we hold.

Some vendors divide their past prices at each split or dividend. Our price divided by the vendor's price is called the
level. The level steps towards 1 at each such event, so each step is booked as an event. The restated bars keep the
fresh copy's total return from bar to bar, which is why the books heal once the vendor is right.
"""

from typing import Any

import numpy as np

from data.history import CLOSE, DIVIDEND, MONEY, PRICES, SPLIT, VOLUME, Adjustment, Floats, History, Mask, later
from data.quality.reconciler import NOISE, StepKind, is_about, is_large, reconcile, simple_ratio

_MOST_ROUNDING = 2e-3  # A vendor's rounding never changes an adjusted price by a larger share than this.
_VOLUME_ROUNDING = 0.05  # This is wide, because vendors round a divided volume to whole shares or lots.
_MOVES_TO_TELL = 5  # Two corrected closes change four moves, so it takes one more to tell two symbols apart.


def restated(held: History, fresh: History, backdate: bool) -> tuple[History, float]:
    """Return `fresh` in the units of `held`, and the factor by which the vendor has divided our newest price.

    `fresh` must share a row with `held`. A value that agrees with ours, up to rounding, comes back as ours.
    With `backdate`, a step in the level between two held rows is booked there as an event. Without it, the newest
    shared rows set the level, and the earlier rows count as changed prices.
    """
    if only_adds(held, fresh):
        return fresh, 1.0
    overlap = _Overlap(held, fresh)
    overlap.find_levels(backdate)
    rows = overlap.rows
    rescale = float(overlap.levels[-1])
    levels = overlap.levels[np.maximum(rows.searchsorted(np.arange(len(fresh)), "right") - 1, 0)]
    first_new = rows[-1] + 1
    levels[first_new:] = 1
    steps = np.flatnonzero(levels[1:] != levels[:-1]) + 1
    # The vendor may list, on the new rows, the very splits or dividends for which it has divided the past.
    listed = overlap.new.column("split")
    if not overlap.is_implied:
        listed = min(listed, overlap.new.growth, key=lambda each: abs(each.prod() - rescale))
    if is_about(rescale, listed.prod()):
        levels[first_new:] = later(listed)
        steps = steps[steps < first_new]
    values = fresh.values.copy()
    values[MONEY] *= levels
    for row in steps:
        overlap.book(values[:, row], levels[row - 1] / levels[row])
    values[:, rows] = overlap.ours_where_alike(values[:, rows])
    return fresh.with_rows(fresh.times, values), rescale


def only_adds(held: History, fresh: History) -> bool:
    """Whether `fresh` begins with exactly the held bars, as it does on most evenings."""
    count = len(held)
    is_same_times = fresh.times[:count].tobytes() == held.times.tobytes()
    return is_same_times and fresh.values[:, :count].tobytes() == held.values.tobytes()


def unlike_moves(held: History, fresh: History) -> Mask:
    """Return, for each move of the close between two bars that both histories have, whether the two disagree on it."""
    if fresh.close[: len(held)].tobytes() == held.close.tobytes():  # This is the usual case, and is quick to test.
        return np.zeros(len(held) - 1, bool)
    _, ours, theirs = np.intersect1d(held.times, fresh.times, assume_unique=True, return_indices=True)
    steps = np.abs(np.diff(np.log(held.close[ours] / fresh.close[theirs])))
    rounding = np.minimum(0.01 / fresh.close[theirs[1:]], 0.01)
    return np.asarray(steps > _MOST_ROUNDING + rounding)


def is_another_symbol(held: History, fresh: History) -> bool:
    """Whether a vendor has sent another symbol's bars: they move unlike ours on most of the bars that both have."""
    unlike = unlike_moves(held, fresh)
    return bool(unlike.sum() >= _MOVES_TO_TELL and unlike.mean() > 0.5)


def is_same_symbol(held: History, fresh: History) -> bool:
    """Whether the two histories share enough bars to tell, and move alike on most of them."""
    unlike = unlike_moves(held, fresh)
    return bool(len(unlike) >= _MOVES_TO_TELL and unlike.mean() <= 0.5)


class _Overlap:
    """The rows that the held history and the vendor's fresh copy both have.

    A row's ratio is our close divided by the vendor's. Its level is the factor by which the vendor has divided all
    prices around that row. A ratio that differs from the level is a changed price, unless it starts a new level.
    """

    def __init__(self, held: History, fresh: History) -> None:
        _, held_rows, self.rows = np.intersect1d(held.times, fresh.times, assume_unique=True, return_indices=True)
        self.ours = held[held_rows]
        self.theirs = fresh[self.rows]
        self.new = fresh[self.rows[-1] + 1 :]
        self.price_ratios = self.ours.values[PRICES] / self.theirs.values[PRICES]
        self.ratios = self.price_ratios[CLOSE]
        self.growths = np.transpose([self.ours.growth, self.theirs.growth]).tolist()
        self.is_implied = fresh.provenance.adjustment is Adjustment.IMPLIED
        self.event_noise = max(NOISE, fresh.provenance.noise)
        self.noise = max(self.event_noise, min(_rounding(self.ratios, self.theirs.close), _MOST_ROUNDING))
        self.levels = np.ones(len(self.rows))
        self.keeps_events = np.zeros(len(self.rows), bool)  # True where our own events account for the level.

    def find_levels(self, backdate: bool) -> None:
        """Set `levels` to the factor by which the vendor has divided our prices on each shared row.

        `keeps_events` is set where a listed event explains a change in that factor. Without `backdate`, a change that
        no event explains is applied to all the earlier rows too.
        """
        rows = range(len(self.rows))
        first = next((row for row in rows if self._near(self.ratios[row], 1) or self._is_confirmed(row)), None)
        level = 1.0 if first is None else self.ratios[first]
        for row in rows:
            # A vendor that has stopped dividing its prices is simply right. A file with an adjusted close never
            # divides for a dividend, but the bars that we hold of it may have been scaled by that column.
            if self._near(level, 1) and not self.is_implied:
                break
            if first is not None and row > first:
                if (after := self._level_after_events(level, row)) is not None:
                    level = after
                    self.keeps_events[row] = True
                elif self._is_new_step(level, row):
                    if not backdate:
                        self.levels[:row] *= self.ratios[row] / level
                    level = self.ratios[row]
            self.levels[row] = level
        self.levels[self._near(self.levels, 1)] = 1
        # Only the bar before the first could show whether the first bar's event was folded into the prices.
        self.keeps_events[0] = backdate or self.levels[0] != 1

    def book(self, bar: Floats, step: float) -> None:
        """Add to a bar's fields the split or dividend for which the vendor divided the earlier prices by `step`."""
        explanation = reconcile(step, noise=self.noise)
        if explanation.kind is StepKind.UNIT or self.is_implied:  # An adjusted close would have shown a dividend.
            bar[SPLIT] *= simple_ratio(step, self.noise) or step
            return
        bar[SPLIT] *= explanation.split
        if not self._near(step, explanation.split):
            bar[DIVIDEND] += (bar[CLOSE] + bar[DIVIDEND]) * (step / explanation.split - 1)

    def ours_where_alike(self, values: Floats) -> Floats:
        """Return the vendor's restated `values`, with our own value wherever the two differ only by rounding.

        This keeps a vendor's rounding from being stored and reported as a correction.
        """
        ours = self.ours.values
        is_divided = self.levels != 1
        slack = np.where(is_divided, self.noise, NOISE) * ours
        slack[DIVIDEND:] = self.event_noise * ours[[CLOSE, SPLIT]]
        slack[VOLUME, is_divided] = _VOLUME_ROUNDING * ours[VOLUME, is_divided]
        # Some vendors multiply the volume when they divide the prices. The rows of one level show by how much.
        has_volume = (values[VOLUME] > 0) & (ours[VOLUME] > 0)
        for level in np.unique(self.levels[is_divided & has_volume]):
            rows = self.levels == level
            values[VOLUME, rows] /= np.median(values[VOLUME, rows & has_volume] / ours[VOLUME, rows & has_volume])
        is_alike = np.abs(values - ours) <= slack
        is_alike[DIVIDEND:] |= self.keeps_events
        return np.where(is_alike, ours, values)

    def _near(self, ratios: Any, level: float) -> Any:
        """Whether a ratio, or each of an array of ratios, equals a level up to rounding."""
        return abs(ratios / level - 1) <= self.noise

    def _level_after_events(self, level: float, row: int) -> float | None:
        """Return the ratio of our prices to the vendor's after this row's split or dividend, or None if it has none.

        `level` is that ratio before the row. It changes where one copy lists an event for which the other has adjusted
        its prices.
        """
        ours, theirs = self.growths[row]
        if self._near(ours, theirs):  # The vendor may both list an event and fold it into its prices.
            return self.ratios[row] if is_about(level / self.ratios[row], ours) else None
        expected: float = level * theirs / ours
        following = self.ratios[row + 1 : row + 2]
        if (self._near(following, level) & ~self._near(following, expected)).any():
            return None  # The level goes on as before, so the event and its bar were both wrong.
        return expected if self._near(self.price_ratios[:, row], expected).any() else None

    def _is_confirmed(self, row: int) -> bool:
        """Whether the next row confirms that the vendor rescaled this row's prices, and did not just change a close."""
        ratio = self.ratios[row]
        if row + 1 < len(self.rows):
            return bool(self._near(ratio, self.ratios[row + 1])) or self._level_after_events(ratio, row + 1) is not None
        # A single shared bar cannot tell a small rescale from a correction, unless the vendor lists the event.
        is_event = is_large(ratio) or is_about(ratio, self.new.growth.prod())
        return row == 0 and is_event and bool(self._near(self.price_ratios[:, row], ratio).all())

    def _is_new_step(self, level: float, row: int) -> bool:
        """Whether the vendor has adjusted the prices before this row for a split or dividend that neither copy lists.

        A row's ratio is our close divided by the vendor's, and `level` is what that ratio has been so far. Past the
        vendor's last adjustment the ratio is 1. So an event shows as a ratio that moves towards 1 and never comes back.
        """
        ratio = float(self.ratios[row])
        if self._near(ratio, level) or self._near(self.ratios[row:], level).any():
            return False
        return bool(self._near(ratio, 1)) or (min(level, 1.0) < ratio < max(level, 1.0) and self._is_confirmed(row))


def _rounding(ratios: Floats, closes: Floats) -> float:
    """Estimate how large a share of a price the vendor's rounding is, so that rounding is not taken for a new price.

    `ratios` are our stored closes divided by the vendor's fresh `closes`. A vendor that adjusts its past prices for a
    split or dividend also rounds them, which makes the ratios wobble from row to row. Six times the median wobble
    leaves room for the largest.
    """
    logs = np.log(ratios)
    is_divided = np.abs(logs) > NOISE
    wobble = np.abs(np.diff(logs))[is_divided[1:] & is_divided[:-1]]
    if len(wobble) > 2:
        return 6 * float(np.quantile(wobble, 0.5, method="lower"))
    # Too few rows show the rounding, so assume whole cents. That could hide a dividend, but not a split.
    return 0.01 / float(closes.min()) if is_large(ratios[-1]) else 0.0

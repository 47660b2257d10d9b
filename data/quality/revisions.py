"""Join a vendor's fresh copy of a history on to the bars as first seen.

Vendors rewrite the past at every split and dividend, so new bars cannot simply be appended.
The rows that both copies hold show what happened in between.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DIVIDEND, FIELDS, MONEY, PRICES, SPLIT, Adjustment, Floats, History, Times, label, later

NOISE = 1e-5
_ANCHOR_ROWS = 5  # the newest shared rows, which set the scale
_LARGEST_DIVIDEND = 1.2  # a greater rescale is taken for a split


class Revision(NamedTuple):
    """A value that the vendor changed, in the units first seen. A bar added or withdrawn has a NaN close."""

    time: np.datetime64
    field: str
    was: float
    now: float

    def __str__(self) -> str:
        if np.isnan(self.was) or np.isnan(self.now):
            return f"the bar of {label(self.time)} was {'added' if np.isnan(self.was) else 'withdrawn'}"
        return f"the {self.field} of {label(self.time)} changed from {self.was:.7g} to {self.now:.7g}"


class Joined(NamedTuple):
    new: History  # the rows to append, with any rescale as an event on the first
    overlap: int  # rows in both copies. With none, nothing vouches that `new` is in the same units
    rescale: float = 1.0  # old price / new price
    revisions: tuple[Revision, ...] = ()
    revised: History | None = None  # the vendor's version of changed and added rows, in the units first seen


def join(seen: History, fresh: History) -> Joined:
    """What `fresh` adds to `seen`. The cost follows the overlap, so pass only the last rows of either."""
    if not len(seen) or not len(fresh):
        return Joined(fresh, 0)
    start, stop = fresh.times.searchsorted(seen.times[0]), fresh.times.searchsorted(seen.times[-1], "right")
    new, again = fresh[stop:], fresh[start:stop]
    seen = seen[seen.times.searchsorted(fresh.times[0]) :]
    if seen.times.tobytes() == again.times.tobytes() and _unchanged(seen.values, again.values):
        return Joined(new, len(seen))

    rows = seen.times.searchsorted(again.times)
    shared = seen.times[rows] == again.times
    if not shared.any():
        return Joined(new, 0)
    ours, theirs = seen[rows[shared]], again[shared]
    ratios = ours.values[PRICES] / theirs.values[PRICES]
    implied, noise = fresh.provenance.adjustment is Adjustment.IMPLIED, max(NOISE, fresh.provenance.noise)
    units = _units(seen, rows[shared], theirs, ratios[CLOSE], noise)
    rescale = _rescale(ratios / units, new)
    if rescale != 1 and len(new):
        new = _with_new_units(new, rescale) if implied else _with_event(new, rescale)

    restated = again.values.copy()
    nearest = np.maximum(np.cumsum(shared) - 1, 0)
    restated[MONEY] *= rescale * units[nearest]
    for event, none in (DIVIDEND, 0), (SPLIT, 1):
        held, listed = ours.values[event], restated[event, shared]
        if (units == 1).all():
            # An event that is no longer listed stands as first seen, unless it has moved to another row.
            elsewhere = np.concatenate((listed[held == none], restated[event, ~shared], new.values[event]))
            moved = (np.abs(held[:, None] - elsewhere[elsewhere != none]) < NOISE * held[:, None]).any(axis=1)
            held = np.where((listed != none) | moved, listed, held)
        restated[event, shared] = held
    # An implied dividend is as uncertain as the prices it comes from, and so is a price restated by one.
    slack = NOISE * np.abs(restated)
    if implied:
        slack[DIVIDEND] = noise * restated[CLOSE]
        slack[SPLIT] = noise * restated[SPLIT]
        if rescale != 1 or (units != 1).any():
            slack[PRICES] = noise * restated[PRICES]
    revisions = _revisions(seen, again.times, restated, slack)
    if not revisions:
        return Joined(new, len(ours), rescale)
    changed = np.isin(again.times, [revision.time for revision in revisions])
    return Joined(new, len(ours), rescale, revisions, again.with_rows(again.times, restated)[changed])


def simple_ratio(ratio: float, tolerance: float = 1e-4) -> float | None:
    """The ratio of small whole numbers, such as 3:2 or 1:10, that `ratio` stands for, if there is one."""
    fraction = Fraction(max(ratio, 1 / ratio)).limit_denominator(20)
    simple = float(fraction if ratio >= 1 else 1 / fraction)
    return simple if abs(simple / ratio - 1) < tolerance else None


def _unchanged(was: Floats, now: Floats) -> bool:
    """The usual evening: nothing but volume differs."""
    return was[PRICES].tobytes() == now[PRICES].tobytes() and was[DIVIDEND:].tobytes() == now[DIVIDEND:].tobytes()


def _units(seen: History, rows: NDArray[np.intp], theirs: History, ratios: Floats, noise: float) -> Floats:
    """Our price / the vendor's on each shared row, as far as events that we already hold explain it.

    The vendor may have folded none of them into its prices, only the splits, all, or all but those it lists.
    The last also covers events that it lists and we hold folded into our prices.
    """
    unadjusted = np.ones(len(rows))
    growth = seen.growth
    if (growth == 1).all() and (theirs.growth == 1).all():
        return unadjusted

    def misfits(units: Floats) -> tuple[int, int]:
        left = ratios / units
        steps, levels = np.abs(left[1:] / left[:-1] - 1), np.abs(left / left[-1] - 1)
        return int(np.count_nonzero(steps > max(100 * NOISE, noise))), int(np.count_nonzero(levels > noise))

    total = later(growth)[rows]
    return min(unadjusted, later(seen.values[SPLIT])[rows], total, total / later(theirs.growth), key=misfits)


def _rescale(ratios: Floats, new: History) -> float:
    """The one factor by which the vendor divided the past, or 1. `ratios` is price × row."""
    closes = ratios[CLOSE, -_ANCHOR_ROWS:]
    scale = float(np.sort(closes)[len(closes) // 2])
    if abs(closes[-1] - 1) < NOISE or abs(scale - 1) < NOISE:
        return 1.0
    # Prices rounded to cents blur a real rescale, but by much less than its size.
    agree = np.abs(ratios[:, -_ANCHOR_ROWS:] / scale - 1) < max(NOISE, min(abs(scale - 1) / 10, 0.01))
    if len(closes) > 1:
        return scale if agree[CLOSE].mean() > 0.5 else 1.0
    # One shared bar cannot tell a small rescale from a correction, unless an event is listed.
    large = max(scale, 1 / scale) >= _LARGEST_DIVIDEND
    return scale if agree.all() and (large or (new.growth != 1).any()) else 1.0


def _with_new_units(new: History, rescale: float) -> History:
    """For prices that never have dividends folded in, a rescale is a change in what one share is."""
    values = new.values.copy()
    listed = float(values[SPLIT].prod())
    if _explains(listed, rescale):
        values[MONEY] *= later(values[SPLIT])
        rescale /= listed
    if abs(rescale - 1) > NOISE:
        values[SPLIT, 0] *= simple_ratio(rescale, NOISE) or rescale
    return new.with_rows(new.times, values)


def _explains(listed: float, factor: float) -> bool:
    return bool(abs(np.log(factor / listed)) < abs(np.log(listed)) / 2)


def _with_event(new: History, rescale: float) -> History:
    """Book a rescale once: as the listed events that it stands for, and the rest on the first row."""
    values = new.values.copy()
    folded = np.ones(len(new))  # on each row, the listed growth that the vendor has put into earlier prices

    if _explains(split := float(values[SPLIT].prod()), rescale):
        folded = values[SPLIT].copy()
    elif 1 < rescale < _LARGEST_DIVIDEND:
        split = 1.0
    else:
        split = simple_ratio(rescale) or rescale
        values[SPLIT, 0] *= split
    rest = rescale / split
    paid = 1 + values[DIVIDEND] / values[CLOSE]
    if _explains(float(paid.prod()), rest):
        paid **= np.log(rest) / np.log(paid.prod())  # vendors differ in the price they reinvest at
        values[DIVIDEND] = values[CLOSE] * (paid - 1)
        folded *= paid
    elif rest > 1 + 10 * NOISE or split == 1:
        values[DIVIDEND, 0] += (values[CLOSE, 0] + values[DIVIDEND, 0]) * (rest - 1)
    values[MONEY] *= later(folded)
    return new.with_rows(new.times, values)


def _revisions(seen: History, times: Times, values: Floats, slack: Floats) -> tuple[Revision, ...]:
    """Volume is left out: vendors settle it for days, and it sets no price."""
    found = []
    was, now = seen.values, values
    if seen.times.tobytes() != times.tobytes():
        kept, known = np.isin(seen.times, times), np.isin(times, seen.times)
        lost = ~kept & (seen.times < times[-1])  # a copy that ends early is stale, not revised
        found += [Revision(seen.times[i], "close", float(was[CLOSE, i]), np.nan) for i in lost.nonzero()[0]]
        found += [Revision(times[i], "close", np.nan, float(now[CLOSE, i])) for i in (~known).nonzero()[0]]
        times, was, now, slack = times[known], was[:, kept], now[:, known], slack[:, known]
    for k, i in zip(*(np.abs(now - was) > slack).nonzero(), strict=True):
        if FIELDS[k] != "volume":
            found.append(Revision(times[i], FIELDS[k], float(was[k, i]), float(now[k, i])))
    return tuple(sorted(found, key=lambda revision: revision.time))

"""Merge a vendor's fresh copy of a history on to the bars that we hold.

Vendors rewrite the past, so new bars cannot simply be appended. `restated` puts the fresh copy into our units,
`differences` picks the rows to store, and `revisions_of` says what changed. `join` takes all three steps at once.
"""

from typing import NamedTuple

import numpy as np

from data.history import CLOSE, DIVIDEND, FIELDS, SPLIT, VOLUME, History, label
from data.quality.reconciler import NOISE
from data.quality.restatement import restated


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
    """What a vendor's fresh copy adds to the bars that were seen before, and what it changes in them."""

    new: History  # The rows to append. If the vendor has rescaled the past, the first row has that as an event.
    overlap: int  # The number of rows in both copies. With none, `new` may be in other units.
    rescale: float = 1.0  # The old price divided by the vendor's new price for the same bar.
    revisions: tuple[Revision, ...] = ()
    revised: History | None = None  # The vendor's version of changed and added rows, in the units first seen.


def join(seen: History, fresh: History) -> Joined:
    """Return what `fresh` adds to `seen`. The cost follows the overlap, so pass only the last rows of either."""
    if not len(seen):
        return Joined(fresh, 0)
    fresh = fresh[fresh.times >= seen.times[0]]
    last = seen.times[-1]
    overlap = int(np.isin(fresh.times, seen.times).sum())
    if not overlap:
        return Joined(fresh[fresh.times > last], 0)
    seen = seen[seen.times >= fresh.times[0]]
    fresh, rescale = restated(seen, fresh, backdate=False)
    past = _with_unlisted_events(seen, fresh).until(last)
    changed = differences(seen, past, volume_slack=np.inf)
    revisions = revisions_of(seen, changed.extended(withdrawn(seen, past)))
    return Joined(fresh[len(past) :], overlap, rescale, tuple(revisions), changed or None)


def differences(held: History, fresh: History, volume_slack: float = NOISE) -> History:
    """Return the bars of `fresh` that `held` lacks or has in another version.

    A volume counts as changed if it differs by more than the share `volume_slack`.
    """
    if not len(held):
        return fresh
    ours = _same_rows(held, fresh)
    slack = NOISE * np.abs(fresh.values)
    slack[VOLUME] = volume_slack * np.fmax(fresh.values[VOLUME], NOISE)
    gaps = np.abs(np.nan_to_num(ours.values, nan=-1) - np.nan_to_num(fresh.values, nan=-1))
    return fresh[(gaps > slack).any(axis=0) | (ours.times != fresh.times)]


def withdrawn(held: History, fresh: History) -> History:
    """Return the held bars that `fresh` no longer has, with NaN for their values.

    A copy that merely ends early is stale, and withdraws nothing after its end.
    """
    is_gone = _same_rows(fresh, held).times != held.times
    if fresh.times[-1] in held.times:
        is_gone &= held.times < fresh.times[-1]
    return held.with_rows(held.times[is_gone], held.values[:, is_gone] * np.nan)


def revisions_of(held: History, changed: History) -> list[Revision]:
    """List what the `changed` bars alter in `held`, oldest first. Volume is left out: vendors settle it for days."""
    found = []
    ours = _same_rows(held, changed)
    for row in changed.times.argsort():
        time = changed.times[row]
        was = ours.values[:, row].tolist()
        now = changed.values[:, row].tolist()
        if ours.times[row] != time:
            found.append(Revision(time, "close", np.nan, now[CLOSE]))
        elif np.isnan(now[CLOSE]):
            found.append(Revision(time, "close", was[CLOSE], np.nan))
        else:
            for field, old, new in zip(FIELDS, was, now, strict=True):
                if field != "volume" and abs(new - old) > NOISE * new:
                    found.append(Revision(time, field, old, new))
    return found


def _same_rows(history: History, other: History) -> History:
    """Return the bar of `history` at each time of `other`, so that the two can be compared row by row.

    Where `history` has no such bar a neighbour stands in, which the caller can tell from its time.
    """
    return history[np.minimum(history.times.searchsorted(other.times), len(history) - 1)]


def _with_unlisted_events(seen: History, fresh: History) -> History:
    """Return a vendor's fresh bars with the splits and dividends that it listed before and has now left out.

    An event is put back only if its bar is unchanged, and the vendor has not moved it to another row.
    """
    ours = _same_rows(seen, fresh)
    values = fresh.values.copy()
    is_same_bar = (ours.times == fresh.times) & (ours.close == fresh.close)
    for event, none in (DIVIDEND, 0), (SPLIT, 1):
        held = ours.values[event]
        listed = fresh.values[event]
        elsewhere = listed[(held == none) | (ours.times != fresh.times)]
        for row in np.flatnonzero(is_same_bar & (held != none) & (listed == none)):
            if not np.isclose(elsewhere, held[row], rtol=NOISE, atol=0).any():
                values[event, row] = held[row]
    return fresh.with_rows(fresh.times, values)

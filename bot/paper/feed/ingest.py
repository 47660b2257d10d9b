"""What a source's fresh copy adds to the bars as first seen.

A row is closed once it is taken: accounts have traded on it. A bar that comes after that, or that looks
like a vendor's error, stays out, and its split or dividend moves on to the symbol's next bar. So does a
dividend that is listed late. An event that the vendor moves by a few bars is still one event.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bot.paper.feed.interface import Update
from data.bars import Bars
from data.history import DIVIDEND, FIELDS, SPLIT, History
from data.quality.checks import suspect
from data.quality.revisions import Joined, Revision, join

OVERLAP = 40  # rows that are compared with the source's copy of them
NEAR = 10  # bars by which an event can move, or a dividend be late. Its rows must all stay within the overlap
_LARGEST_YIELD = 0.2
_NO_EVENT = {"dividend": 0.0, "split": 1.0}


def ingest(seen: Bars | None, fresh: Mapping[str, History]) -> Update:
    update = Update()
    recent = seen.rows(slice(-OVERLAP, None)) if seen else None
    for symbol, history in fresh.items():
        if seen and recent and symbol in seen.symbols:
            known = recent.history(symbol) or seen.history(symbol)[-OVERLAP:]
            joined = join(known, history)
            offered = _with_each_event_once(_with_late_adjustment(joined, known), known, history)
            late = offered.times <= seen.times.to_numpy()[-1]
            missed = [Revision(offered.times[i], "close", np.nan, offered.close[i]) for i in np.flatnonzero(late)]
            if revisions := [*_real(joined.revisions, known, history), *missed]:
                update.revisions[symbol] = revisions
            if late.all():
                continue
            doubts = suspect(offered.with_rows(known.times, known.values).extended(offered), int((~late).sum()))
        else:
            offered, late, doubts = history, _off_timeline(history, seen), suspect(history)
        for doubt in doubts:
            late |= offered.times == doubt.time
            if doubt.time == offered.times[-1]:
                update.problems[f"symbol {symbol}"] = f"{doubt.message} That bar was left out."
        if not late.all():
            update.new[symbol] = _without(offered, late)
    return update


def _with_late_adjustment(joined: Joined, known: History) -> History:
    """The new rows, with the dividend that a vendor shows by lowering all its prices up to a bar already taken."""
    new, closes = joined.new, [each for each in joined.revisions if each.field == "close"][-NEAR:]
    if not len(new) or len(closes) < NEAR or new.values[DIVIDEND, 0]:
        return new
    yields = np.array([each.was / each.now - 1 for each in closes])
    is_step = np.ptp(yields) < yields.mean() / 4 and yields.mean() < _LARGEST_YIELD
    is_booked = known.values[DIVIDEND, known.times >= closes[0].time].any()
    if is_booked or not (is_step and 0 < np.count_nonzero(known.times > closes[-1].time) <= NEAR):
        return new
    values = new.values.copy()
    values[DIVIDEND, 0] = new.close[0] * yields.mean()
    return new.with_rows(new.times, values)


def _with_each_event_once(new: History, known: History, fresh: History) -> History:
    """Without the events that `known` has on another row, and with any dividend that came too late for its own."""
    fresh = fresh[fresh.times.searchsorted(known.times[0]) :]
    first = len(fresh) - len(new)  # the row of `fresh` at which `new` begins
    if not len(new) or (fresh.growth == 1).all():
        return new
    values = new.values.copy()
    for name, none in _NO_EVENT.items():
        held, listed = known[known.column(name) != none], fresh.column(name)
        owed = np.flatnonzero((listed != none) & ~np.isin(fresh.times, held.times)).tolist()
        strays = held[~np.isin(held.times, fresh.times[listed != none]) & (held.times >= fresh.times[0])]
        for stray, size in zip(fresh.times.searchsorted(strays.times), strays.column(name), strict=True):
            for row in owed:
                if abs(row - stray) <= NEAR and (row < first or np.isclose(listed[row], size, rtol=0.1)):
                    owed.remove(row)
                    if row >= first:
                        values[FIELDS.index(name), row - first] = none
                    break
        # A late split is only reported: it would multiply the shares of whoever has bought since.
        for row in owed if name == "dividend" else ():
            if first - NEAR <= row < first and not values[DIVIDEND, 0]:  # else it waits for a bar of its own
                values[DIVIDEND, 0] = listed[row] / fresh.values[SPLIT, row + 1 : first + 1].prod()
    return new.with_rows(new.times, values)


def _real(revisions: Sequence[Revision], known: History, fresh: History) -> Sequence[Revision]:
    """Without the events that differ only because we hold them on another bar than the vendor does."""
    if not revisions:
        return revisions
    moved_to = fresh.times[1:][~np.isin(fresh.times[:-1], known.times)]
    return [
        each
        for each in revisions
        if each.field not in _NO_EVENT or (each.time not in moved_to and each.now != _NO_EVENT[each.field])
    ]


def _off_timeline(history: History, seen: Bars | None) -> np.typing.NDArray[np.bool_]:
    """A new symbol cannot add rows to the past."""
    if seen is None:
        return np.zeros(len(history), bool)
    times = seen.times.to_numpy()
    return np.asarray((history.times <= times[-1]) & ~np.isin(history.times, times))


def _without(history: History, left_out: np.typing.NDArray[np.bool_]) -> History:
    if not left_out.any():
        return history
    values = history.values.copy()
    for row in np.flatnonzero(left_out[:-1]):
        values[DIVIDEND, row + 1] += values[DIVIDEND, row] / values[SPLIT, row + 1]
        values[SPLIT, row + 1] *= values[SPLIT, row]
    return history.with_rows(history.times, values)[~left_out]

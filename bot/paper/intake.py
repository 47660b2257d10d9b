"""What a source's fresh copy adds to the bars as first seen.

A row is closed once it is taken: accounts have traded on it. A bar that comes after that, or that looks
like a vendor's error, stays out, and its split or dividend moves on to the symbol's next bar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.paper.archive import rows_of
from data.bars import Bars
from data.history import DIVIDEND, SPLIT, History
from data.overlap import Revision, join
from data.suspects import suspect

OVERLAP = 40  # rows that are compared with the source's copy of them


@dataclass
class Intake:
    new: dict[str, History] = field(default_factory=dict)
    revisions: dict[str, list[Revision]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by subject


def take_in(seen: Bars | None, fresh: Mapping[str, History]) -> Intake:
    intake = Intake()
    recent = seen and rows_of(seen, slice(-OVERLAP, None))
    for symbol, history in fresh.items():
        if seen and recent and symbol in seen.symbols:
            known = recent.history(symbol) or seen.history(symbol)[-OVERLAP:]
            joined = join(known, history)
            offered, late = joined.new, joined.new.times <= seen.times.to_numpy()[-1]
            missed = [Revision(offered.times[i], "close", np.nan, offered.close[i]) for i in np.flatnonzero(late)]
            if revisions := [*_real(joined.revisions, known, history), *missed]:
                intake.revisions[symbol] = revisions
            if late.all():
                continue
            doubts = suspect(offered.with_rows(known.times, known.values).extended(offered), int((~late).sum()))
        else:
            offered, late, doubts = history, _off_timeline(history, seen), suspect(history)
        for doubt in doubts:
            late |= offered.times == doubt.time
            if doubt.time == offered.times[-1]:
                intake.problems[f"symbol {symbol}"] = f"{doubt.message} That bar was left out."
        if not late.all():
            intake.new[symbol] = _without(offered, late)
    return intake


def _real(revisions: Sequence[Revision], known: History, fresh: History) -> Sequence[Revision]:
    """Without the events that differ only because they were moved here from a bar that was left out."""
    if not revisions:
        return revisions
    moved_to = fresh.times[1:][~np.isin(fresh.times[:-1], known.times)]
    return [each for each in revisions if each.field not in ("dividend", "split") or each.time not in moved_to]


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

"""What a source's fresh copy adds to the archive, and what it corrects there.

The newest rows are made to agree with the copy, whatever has changed in them: a price, an event, a date. Only what
looks like a vendor's error is held back, and its symbol is in doubt until later bars or the user settle it.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.paper.feed.interface import Update
from bot.paper.feed.restatement import is_another_symbol, restated
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.rows import Statement
from data.bars import Bars
from data.history import DIVIDEND, FIELDS, SPLIT, History, Times, label
from data.quality.checks import jumps
from data.quality.revisions import Revision

WINDOW = 40  # rows that are compared with each fresh copy
WINDOW_DAYS = 7  # and at least so many days of them, because a day's events are on its first intraday bar
DOUBT_BARS = 5  # for which a jump like an unlisted split keeps a symbol from trading
NEAR = 10  # bars by which an event can be misdated
_ORDINARY_MOVE = 1.22  # anything larger could be a split
_LEAP = np.timedelta64(14, "D")
_LONG_AGO = np.datetime64("1000-01-01")


@dataclass
class Hearsay:
    """What is known beside the copy."""

    is_next: Callable[[np.datetime64, np.datetime64], bool]  # whether no session lies between two times
    is_live: bool = False  # a live feed takes no bar from the future in any case
    events: Mapping[str, Sequence[Statement]] = field(default_factory=dict)  # as the user stated them
    vouched: Mapping[str, str] = field(default_factory=dict)  # the time up to which the user takes the source's word
    in_full: Sequence[str] = ()  # symbols to compare from their first bar, and to take as they come


def ingest(archive: Archive, fresh: Mapping[str, History], hearsay: Hearsay) -> Update:
    update, seen = Update(), archive.bars
    held = _windows(archive, seen, fresh, hearsay) if seen else {}
    newest = sorted(each.times[-1] for each in fresh.values())
    offers, others_reach = {}, newest[-2] if len(newest) > 1 else _LONG_AGO
    for symbol, copy in fresh.items():
        offer = _Offer(symbol, held.get(symbol), hearsay, update).of(copy, others_reach)
        if offer is not None:
            offers[symbol] = offer
    if seen is None:
        update.new = offers
        return update
    withdrawn = {symbol: _withdrawn(held[symbol], offer) for symbol, offer in offers.items() if symbol in held}
    timeline = _timeline(seen, held, offers, withdrawn)
    for symbol, offer in offers.items():
        rows = np.minimum(timeline.searchsorted(offer.times), len(timeline) - 1)
        offer = offer.without((offer.times < timeline[-1]) & (timeline[rows] != offer.times))
        past = offer.until(timeline[-1]) if symbol in held else offer[:0]
        if symbol in held:
            _note_changes(update, symbol, held[symbol], past, withdrawn[symbol])
        if len(offer) > len(past):
            update.new[symbol] = offer[len(past) :]
    return update


def window_of(seen: Bars) -> int:
    times = seen.times.to_numpy()
    return max(WINDOW, len(times) - int(times.searchsorted(times[-1] - np.timedelta64(WINDOW_DAYS, "D"))))


def _windows(archive: Archive, seen: Bars, fresh: Mapping[str, History], hearsay: Hearsay) -> dict[str, History]:
    """The rows to compare. One that was corrected is watched for twice as long, in case that was the error."""
    rows = window_of(seen)
    recent = seen.rows(slice(-2 * rows - NEAR, None))
    corrected = archive.first_corrected(time_of(seen, -min(2 * rows, len(seen))))
    windows = {}
    for symbol in fresh.keys() & set(seen.symbols):
        if symbol in hearsay.in_full:
            windows[symbol] = seen.history(symbol)
            continue
        held = recent.history(symbol) or seen.history(symbol)
        first = len(held) - rows
        if symbol in corrected:
            first = min(first, int(held.times.searchsorted(np.datetime64(corrected[symbol]))) - NEAR)
        windows[symbol] = held[max(first, 0) :]
    return windows


@dataclass
class _Offer:
    """What we should hold of one symbol, as far as its copy goes."""

    symbol: str
    held: History | None
    hearsay: Hearsay
    update: Update

    def of(self, copy: History, others_reach: np.datetime64) -> History | None:
        """None if nothing can be taken from it."""
        held, is_trusted = self.held, self.symbol in self.hearsay.in_full
        if not held:
            return self._without_errors(copy, others_reach) or None
        copy = copy[copy.times.searchsorted(held.times[0]) :]
        if not len(copy):
            return None
        if copy.times[0] > held.times[-1]:
            offer = self._with_stated_events(held.extended(copy))
            if not (is_trusted or self._may_bridge(offer, len(held))):
                return None
        elif copy.times[0] != held.times[0] and not np.isin(copy.times, held.times).any():
            return None
        elif not is_trusted and is_another_symbol(held, copy):
            self._doubt("Its prices move unlike those on record, as if they were another symbol's.")
            return None
        else:
            offer = self._with_stated_events(held[held.times < copy.times[0]].extended(restated(held, copy)))
        return offer if is_trusted else self._without_errors(offer, others_reach)

    def _may_bridge(self, offer: History, row: int) -> bool:
        """Whether to take bars that share none with ours, so that nothing shows what happened in between."""
        before, after = offer.times[row - 1 : row + 1]
        if self.hearsay.is_next(before, after):
            return True
        gap = f"The source has no bars between {label(before)} and {label(after)}"
        if not _is_ordinary(offer, row - 1, row):
            self._doubt(f"{gap}, and the price moves as if it had split.")
            return False
        self.update.notes.append(f"{self.symbol}: {gap}, so any dividend there is missed until it has.")
        return True

    def _with_stated_events(self, offer: History) -> History:
        """Each in place of what the vendor has on its bar, and of the same event on a bar near it."""
        for statement in self.hearsay.events.get(self.symbol, ()):
            row, size = int(offer.times.searchsorted(np.datetime64(str(statement.date)))), statement.value or 0.0
            if not 0 < row < len(offer):
                continue
            kind, none = (SPLIT, 1.0) if statement.kind == "split" else (DIVIDEND, 0.0)
            offer, rows = offer.with_rows(offer.times, offer.values.copy()), np.arange(len(offer))[1:]
            rows = rows[np.abs(rows - row) <= NEAR]
            offer.values[kind, rows[np.isclose(offer.values[kind, rows], size, rtol=0.01)]] = none
            if kind == SPLIT and max(size, 1 / size) > _ORDINARY_MOVE:  # a short file may have it folded in already
                moves = np.log(offer.close[rows] * offer.growth[rows] / offer.close[rows - 1])
                misfit = np.abs(moves + np.log(size))
                row = int(rows[misfit.argmin()]) if misfit.min() < abs(np.log(size)) / 2 else row
            offer.values[kind, row] = size
        return offer

    def _without_errors(self, offer: History, others_reach: np.datetime64) -> History:
        """Without a jump that no later bar bears out. Where we hold such a bar, ours stands."""
        tail = offer if self.held else offer[-NEAR - 2 :]
        vouched, distrusted = np.datetime64(self.hearsay.vouched.get(self.symbol, _LONG_AGO)), []
        for jump in jumps(tail):
            row = int(offer.times.searchsorted(jump.time or _LONG_AGO))
            if offer.times[row] <= vouched or row - 1 in distrusted:
                continue
            if row == len(offer) - 1:
                distrusted.append(row)
                self._doubt(f"{jump.message} That bar was left out.")
            elif _is_ordinary(offer, row - 1, row + 1):
                distrusted.append(row)
            elif row >= len(offer) - DOUBT_BARS:
                self._doubt(jump.message)
            elif jump.kind != "spike":
                self.update.jumps[self.symbol] = jump
        if self.held and not self.hearsay.is_live and _leaps(offer) and offer.times[-1] > others_reach:
            distrusted.append(len(offer) - 1)
            self._doubt(f"Its last bar is dated {label(offer.times[-1])}, long after the others, and was left out.")
        if not distrusted:
            return offer
        values, left_out = offer.values.copy(), np.zeros(len(offer), bool)
        for row in distrusted:
            if self.held and (ours := self.held[self.held.times == offer.times[row]]):
                values[:, row] = ours.values[:, 0]
            else:
                left_out[row] = True
        return offer.with_rows(offer.times, values).without(left_out)

    def _doubt(self, why: str) -> None:
        self.update.doubts[self.symbol] = f"No order in {self.symbol} for now. {why} {how_to_settle(self.symbol)}"


def how_to_settle(symbol: str) -> str:
    command = f"sinnbot paper correct --symbol {symbol}"
    return f"If the source is right: {command}. If it lacks a split, add: --split RATIO --date DATE"


def _is_ordinary(history: History, first: int, last: int) -> bool:
    """Whether the price moves between two rows as it could on any day."""
    move = history.close[last] / history.close[first] * history.values[SPLIT, first + 1 : last + 1].prod()
    return bool(1 / _ORDINARY_MOVE < move < _ORDINARY_MOVE)


def _leaps(history: History) -> bool:
    steps = np.diff(history.times[-NEAR:])
    return len(steps) > 1 and steps[-1] > _LEAP and bool(steps[-1] > 5 * steps[:-1].max())


def _withdrawn(held: History, offer: History) -> Times:
    """A copy that merely ends early is stale. One that goes on with other bars than ours has withdrawn ours."""
    if offer.times[: len(held)].tobytes() == held.times.tobytes():
        return held.times[:0]
    is_gone = ~np.isin(held.times, offer.times)
    if offer.times[-1] in held.times:
        is_gone &= held.times < offer.times[-1]
    return held.times[is_gone]


def _timeline(
    seen: Bars, held: Mapping[str, History], offers: Mapping[str, History], withdrawn: Mapping[str, Times]
) -> Times:
    """The rows held, without those that have lost every bar, and with those that half of the members have added."""
    times = seen.times.to_numpy()
    lost = collections.Counter(time for each in withdrawn.values() for time in each)
    counts = {time: np.count_nonzero(~np.isnan(seen.traded.close[times.searchsorted(time)])) for time in lost}
    kept = times[~np.isin(times, np.array([time for time in lost if lost[time] == counts[time]], times.dtype))]
    added: collections.Counter[np.datetime64] = collections.Counter()
    for symbol in withdrawn:
        past = offers[symbol].until(kept[-1]).times
        if past.tobytes() != held[symbol].times.tobytes():
            unknown = past[~np.isin(past, times)]
            added.update(unknown[seen.members[times.searchsorted(unknown), seen.symbols.index(symbol)]])
    voters = np.count_nonzero(seen.members[-1, [seen.symbols.index(symbol) for symbol in withdrawn]]) if added else 0
    return np.union1d(kept, np.array([time for time, count in added.items() if 2 * count >= voters], times.dtype))


def _note_changes(update: Update, symbol: str, held: History, offer: History, withdrawn: Times) -> None:
    if held.times.tobytes() == offer.times.tobytes() and held.values.tobytes() == offer.values.tobytes():
        return
    rows = np.minimum(held.times.searchsorted(offer.times), len(held) - 1)
    was, is_added = held.values[:, rows], held.times[rows] != offer.times
    differs = (was != offer.values) & ~(np.isnan(was) & np.isnan(offer.values))
    gone = held[np.isin(held.times, withdrawn)]
    changed = offer[is_added | differs.any(axis=0)].extended(gone.with_rows(gone.times, gone.values * np.nan))
    if not len(changed):
        return
    update.corrected[symbol] = changed[changed.times.argsort()]
    revisions = [Revision(time, "close", close, np.nan) for time, close in zip(gone.times, gone.close, strict=True)]
    revisions += [Revision(offer.times[i], "close", np.nan, offer.close[i]) for i in np.flatnonzero(is_added)]
    revisions += [
        Revision(offer.times[i], FIELDS[k], was[k, i], offer.values[k, i])
        for i, k in zip(*np.nonzero((differs & ~is_added).T), strict=True)
        if FIELDS[k] != "volume"  # vendors settle it for days, which is no news
    ]
    update.revisions[symbol] = revisions

"""What a source's fresh copy adds to the archive, and what it corrects there.

The newest rows are made to agree with the copy, whatever has changed in them: a price, an event, a date. Only what
looks like a vendor's error is held back, and its symbol is in doubt until later bars or the user settle it.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.paper.feed.interface import Update
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.rows import Statement
from data.bars import Bars
from data.history import DIVIDEND, SPLIT, History, Times, label
from data.quality.checks import jumps
from data.quality.reconciler import NEAR, StepKind, is_large, reconcile
from data.quality.restatement import is_another_symbol, only_adds, restated
from data.quality.revisions import differences, revisions_of, withdrawn

WINDOW = 40  # This many rows are compared with each fresh copy.
WINDOW_DAYS = 7  # The window covers at least this many days, because a day's events are on its first intraday bar.
DOUBT_BARS = 5  # A jump that nothing explains keeps its symbol from trading for this many bars.
_LEAP = np.timedelta64(14, "D")
_LONG_AGO = np.datetime64("1000-01-01")


@dataclass
class IngestContext:
    """What the calendar and the user's statements say, beside the fresh copies."""

    is_next: Callable[[np.datetime64, np.datetime64], bool]  # whether no session lies between two times
    is_live: bool = False  # a live feed takes no bar from the future in any case
    events: Mapping[str, Sequence[Statement]] = field(default_factory=dict)  # as the user stated them
    vouched: Mapping[str, str] = field(default_factory=dict)  # the time up to which the user takes the source's word
    in_full: Sequence[str] = ()  # symbols to compare from their first bar, and to take as they come


def ingest(archive: Archive, fresh: Mapping[str, History], context: IngestContext) -> Update:
    """Compare each symbol's fresh copy with the archive. Nothing is written."""
    update = Update()
    seen = archive.bars
    held = _windows(archive, seen, fresh, context) if seen else {}
    newest = sorted(each.times[-1] for each in fresh.values())
    others_reach = newest[-2] if len(newest) > 1 else _LONG_AGO
    offers = {}
    for symbol, copy in fresh.items():
        offer = _Offer(symbol, held.get(symbol), context, update).of(copy, others_reach)
        if offer is not None:
            offers[symbol] = offer
    if seen is None:
        update.new = offers
        return update
    compared = {symbol: offer for symbol, offer in offers.items() if symbol in held}
    last = seen.times.to_numpy()[-1]
    gone = {  # This has an entry, often an empty one, for each symbol whose past may differ from what we hold.
        symbol: withdrawn(held[symbol], offer)
        for symbol, offer in compared.items()
        if held[symbol].times[-1] < last or not only_adds(held[symbol], offer)
    }
    timeline = _timeline(seen, compared, gone)
    for symbol, offer in offers.items():
        rows = np.minimum(timeline.searchsorted(offer.times), len(timeline) - 1)
        offer = offer.without((offer.times < timeline[-1]) & (timeline[rows] != offer.times))
        past = offer.until(timeline[-1]) if symbol in held else offer[:0]
        if symbol in gone and (changed := differences(held[symbol], past).extended(gone[symbol])):
            update.corrected[symbol] = changed[changed.times.argsort()]
            update.revisions[symbol] = revisions_of(held[symbol], changed)
        if len(offer) > len(past):
            update.new[symbol] = offer[len(past) :]
    return update


def window_of(seen: Bars) -> int:
    """Return how many of the newest rows are compared with each fresh copy."""
    times = seen.times.to_numpy()
    return max(WINDOW, len(times) - int(times.searchsorted(times[-1] - np.timedelta64(WINDOW_DAYS, "D"))))


def _windows(archive: Archive, seen: Bars, fresh: Mapping[str, History], context: IngestContext) -> dict[str, History]:
    """Return the held bars to compare. A corrected bar is watched twice as long, in case the correction was wrong."""
    rows = window_of(seen)
    recent = seen.rows(slice(-2 * rows - NEAR, None))
    corrected = archive.first_corrected(time_of(seen, -min(2 * rows, len(seen))))
    windows = {}
    for symbol in fresh.keys() & set(seen.symbols):
        if symbol in context.in_full:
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
    context: IngestContext
    update: Update

    def of(self, copy: History, others_reach: np.datetime64) -> History | None:
        """Return the held bars merged with the fresh copy, or None if nothing can be taken from the copy.

        `others_reach` is the time of the second newest last bar among all the symbols.
        """
        held = self.held
        is_trusted = self.symbol in self.context.in_full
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
            copy, _ = restated(held, copy, backdate=True)
            offer = self._with_stated_events(held[held.times < copy.times[0]].extended(copy))
        return offer if is_trusted else self._without_errors(offer, others_reach)

    def _may_bridge(self, offer: History, row: int) -> bool:
        """Whether to take bars that share none with ours, so that nothing shows what happened in between."""
        before, after = offer.times[row - 1 : row + 1]
        if self.context.is_next(before, after):
            return True
        gap = f"The source has no bars between {label(before)} and {label(after)}"
        if is_large(_step(offer, row - 1, row)):
            self._doubt(f"{gap}, and the price moves as if it had split.")
            return False
        self.update.notes.append(f"{self.symbol}: {gap}, so any dividend there is missed until it has.")
        return True

    def _with_stated_events(self, offer: History) -> History:
        """Book each event that the user stated, in place of the vendor's on that bar and its twin on a bar nearby."""
        offer = offer.with_rows(offer.times, offer.values.copy())
        for statement in self.context.events.get(self.symbol, ()):
            row = int(offer.times.searchsorted(np.datetime64(str(statement.date))))
            if not 0 < row < len(offer):
                continue
            size = statement.value or 0.0
            kind, none = (SPLIT, 1.0) if statement.kind == "split" else (DIVIDEND, 0.0)
            near = range(max(row - NEAR, 1), min(row + NEAR + 1, len(offer)))
            listed = offer.values[kind, near.start : near.stop]
            listed[np.isclose(listed, size, rtol=0.01)] = none
            if kind == SPLIT:  # A short file may have the split folded in, so that the price shows it on another bar.
                showing = [
                    each for each in near if reconcile(_step(offer, each - 1, each), [size]).kind is StepKind.SPLIT
                ]
                row = min(showing, key=lambda each: abs(each - row), default=row)
            offer.values[kind, row] = size
        return offer

    def _without_errors(self, offer: History, others_reach: np.datetime64) -> History:
        """Leave out the bars that look like a vendor's error. Where we hold such a bar, ours stands."""
        is_distrusted = np.zeros(len(offer), bool)
        is_distrusted[self._unconfirmed_jumps(offer)] = True
        if not self.held:
            return offer.without(is_distrusted)
        if not self.context.is_live and _leaps(offer) and offer.times[-1] > others_reach:
            is_distrusted[-1] = True
            self._doubt(f"Its last bar is dated {label(offer.times[-1])}, long after the others, and was left out.")
        for row in np.flatnonzero(is_distrusted):
            if ours := self.held[self.held.times == offer.times[row]]:
                offer.values[:, row] = ours.values[:, 0]
                is_distrusted[row] = False
        return offer.without(is_distrusted)

    def _unconfirmed_jumps(self, offer: History) -> list[int]:
        """Return the rows of the jumps that no later bar bears out. Any recent jump holds the symbol back."""
        vouched = np.datetime64(self.context.vouched.get(self.symbol, _LONG_AGO))
        rows: list[int] = []
        for jump in jumps(offer if self.held else offer[-NEAR - 2 :]):
            row = int(offer.times.searchsorted(jump.time or _LONG_AGO))
            if offer.times[row] <= vouched or row - 1 in rows:
                continue
            if row == len(offer) - 1:
                rows.append(row)
                self._doubt(f"{jump.message} That bar was left out.")
            elif not is_large(_step(offer, row - 1, row + 1)):
                rows.append(row)
            elif row >= len(offer) - DOUBT_BARS:
                self._doubt(jump.message)
            elif jump.kind != "spike":
                self.update.jumps[self.symbol] = jump
        return rows

    def _doubt(self, why: str) -> None:
        self.update.doubts[self.symbol] = f"No order in {self.symbol} for now. {why} {how_to_settle(self.symbol)}"


def how_to_settle(symbol: str) -> str:
    command = f"sinnbot paper correct --symbol {symbol}"
    return f"If the source is right: {command}. If it lacks a split, add: --split RATIO --date DATE"


def _step(history: History, first: int, last: int) -> float:
    """Return the close of the first row divided by that of the last, after allowing for the splits between them."""
    return float(history.close[first] / history.close[last] / history.values[SPLIT, first + 1 : last + 1].prod())


def _leaps(history: History) -> bool:
    """Whether the last bar is dated far later than the spacing of the bars before it suggests."""
    steps = np.diff(history.times[-NEAR:])
    return len(steps) > 1 and steps[-1] > _LEAP and bool(steps[-1] > 5 * steps[:-1].max())


def _timeline(seen: Bars, offers: Mapping[str, History], gone: Mapping[str, History]) -> Times:
    """Return the times held, less those that have lost every bar, plus those that half of the members have added."""
    times = seen.times.to_numpy()
    lost = collections.Counter(time for each in gone.values() for time in each.times)
    counts = {time: np.count_nonzero(~np.isnan(seen.traded.close[times.searchsorted(time)])) for time in lost}
    kept = times[~np.isin(times, np.array([time for time in lost if lost[time] == counts[time]], times.dtype))]
    added: collections.Counter[np.datetime64] = collections.Counter()
    for symbol in gone:
        past = offers[symbol].until(kept[-1]).times
        unknown = past[times[times.searchsorted(past)] != past]
        added.update(unknown[seen.members[times.searchsorted(unknown), seen.symbols.index(symbol)]])
    voters = np.count_nonzero(seen.members[-1, [seen.symbols.index(symbol) for symbol in offers]]) if added else 0
    return np.union1d(kept, np.array([time for time, count in added.items() if 2 * count >= voters], times.dtype))

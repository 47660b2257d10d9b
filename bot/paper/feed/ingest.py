"""Ingestion works out what a source's fresh copy adds to the archive, and what it corrects there.

The archive is made to agree with the copy, whatever has changed and however long ago: a price, an event or a date. Only
what looks like a vendor's error is held back, and its symbol is in doubt until later bars or the user settle it.
"""

import collections
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bot.paper.feed.interface import Histories, Update
from bot.paper.feed.overrides import SymbolOverrides
from bot.paper.feed.timetable import Row, newest_row
from bot.paper.store.bars import Archive, time_of
from data.bars import Bars
from data.history import DIVIDEND, PRICES, SPLIT, Floats, History, Times, label
from data.quality.checks import jumps
from data.quality.reconciler import NEAR, StepKind, is_large, reconcile
from data.quality.restatement import is_another_symbol, only_adds, restated, unlike_moves
from data.quality.revisions import differences, revisions_of, withdrawn

WINDOW = 40  # This many rows are always merged with a fresh copy. Older ones are only if they differ from it.
WINDOW_DAYS = 7  # The window covers at least this many days, because a day's events are on its first intraday bar.
DOUBT_BARS = 5  # A jump that nothing explains keeps its symbol from trading for this many bars.
_LEAP = np.timedelta64(14, "D")  # A last bar this long after the one before may have a wrong date.
_LONG_AGO = np.datetime64("1000-01-01")


@dataclass
class IngestContext:
    """What the calendar and the user say about the bars, beside the sources' fresh copies."""

    is_next: Callable[[Row, Row], bool]  # whether the calendar has no row between two times
    is_live: bool  # A live feed has already left out any bar from the future.
    overrides: Mapping[str, SymbolOverrides]
    is_reloaded: bool  # whether the copies may have changed since their old bars were last found to need no correction
    is_harmless: Callable[[str], bool]  # whether the differences with this digest were merged before, to no effect


def ingest(archive: Archive, fresh: Histories, context: IngestContext) -> Update:
    """Compare each symbol's fresh copy with the archive, and return the new bars and the corrections.

    Nothing is written.
    """
    update = Update()
    seen = archive.bars
    held = _bars_to_compare(seen, fresh, context, update) if seen else {}
    newest = sorted(each.times[-1] for each in fresh.values())
    second_newest = newest[-2] if len(newest) > 1 else _LONG_AGO
    merged_by_symbol = {}
    for symbol, copy in fresh.items():
        if merged := _SymbolMerger(symbol, held.get(symbol), archive, context, update).merged(copy, second_newest):
            merged_by_symbol[symbol] = merged
    if seen is None:
        update.new = merged_by_symbol
        return update
    compared = {symbol: merged for symbol, merged in merged_by_symbol.items() if symbol in held}
    last = newest_row(seen)
    gone = {  # These are the withdrawn bars, often none, of each symbol whose past may differ from the archive's.
        symbol: withdrawn(held[symbol], merged)
        for symbol, merged in compared.items()
        if held[symbol].times[-1] < last or not only_adds(held[symbol], merged)
    }
    timeline = _corrected_timeline(seen, compared, gone)
    for symbol, merged in merged_by_symbol.items():
        rows = np.minimum(timeline.searchsorted(merged.times), len(timeline) - 1)
        merged = merged.without((merged.times < timeline[-1]) & (timeline[rows] != merged.times))
        past = merged.until(timeline[-1]) if symbol in held else merged[:0]
        if symbol in gone and (changed := differences(held[symbol], past).extended(gone[symbol])):
            update.corrected[symbol] = changed[changed.times.argsort()]
            update.revisions[symbol] = revisions_of(held[symbol], changed)
        if len(merged) > len(past):
            update.new[symbol] = merged[len(past) :]
    for symbol in *update.corrected, *update.doubts:
        update.harmless.pop(symbol, None)
    return update


def window_of(seen: Bars) -> int:
    """Return how many of the newest rows are always merged with a fresh copy."""
    times = seen.times.to_numpy()
    return max(WINDOW, len(times) - int(times.searchsorted(times[-1] - np.timedelta64(WINDOW_DAYS, "D"))))


def start_of_last_rows(seen: Bars, count: int) -> str:
    """Return the time of the first of the last `count` rows, or of the very first row if there are fewer."""
    return time_of(seen, -min(count, len(seen)))


def _bars_to_compare(seen: Bars, fresh: Histories, context: IngestContext, update: Update) -> Histories:
    """Return each symbol's archived bars that its fresh copy is merged with.

    Those are the newest rows, and reach back to the oldest bar that has changed in the copy. Merging is slow, and some
    differences never go away, as when the user has stated a split. So their digest is put in `update.harmless`, and if
    they lead to no correction, they are not merged again until they change.
    """
    rows = window_of(seen)
    recent = seen if context.is_reloaded else seen.rows(slice(-2 * rows, None))
    windows = {}
    for symbol in fresh.keys() & set(seen.symbols):
        held = recent.history(symbol) or seen.history(symbol)
        first = len(held) - rows
        if context.overrides[symbol].is_trusted:
            first = 0
        elif context.is_reloaded and (changed := _changed_bars(held, fresh[symbol])):
            oldest = int(held.times.searchsorted(changed.times.min())) - NEAR
            digest = hashlib.sha256(symbol.encode() + changed.times.tobytes() + changed.values.tobytes()).hexdigest()
            if oldest < first and not context.is_harmless(digest):
                first = oldest
                update.harmless[symbol] = digest
        windows[symbol] = held[max(first, 0) :]
    return windows


def _changed_bars(held: History, copy: History) -> History | None:
    """Return the copy's bars that are not as archived, and those that it lacks, over the time that both cover.

    If many closes differ, the vendor may have divided its past prices and rounded them to cents again. Then a bar
    counts as changed only if its move from the close before differs by more than that rounding.
    """
    copy = copy[copy.times.searchsorted(held.times[0]) :].until(held.times[-1])
    if not copy or only_adds(held := held[held.times.searchsorted(copy.times[0]) :], copy):
        return None
    ours = held[np.isin(held.times, copy.times)]
    theirs = copy[np.isin(copy.times, held.times)]
    if np.count_nonzero(ours.close != theirs.close) > NEAR:
        rounding = 0.025 / np.minimum(ours.close, theirs.close)
        is_alike = (np.abs(_moves(ours) / _moves(theirs) - 1) <= rounding).all(axis=0)
        changed = copy.without(np.isin(copy.times, ours.times[is_alike]))
    else:
        changed = differences(held, copy)
    return changed.extended(withdrawn(held, copy))


def _moves(history: History) -> Floats:
    """Return each bar's four prices as multiples of the close before, allowing for its split and its dividend."""
    moves = history.values[PRICES] / history.close
    moves[:, 1:] *= history.growth[1:] * history.close[1:] / history.close[:-1]
    return moves


@dataclass
class _SymbolMerger:
    """Merges one symbol's fresh copy into its archived bars, and adds any doubt about the copy to the update."""

    symbol: str
    held: History | None  # its recent bars in the archive, or None for a new symbol
    archive: Archive
    context: IngestContext
    update: Update

    def merged(self, copy: History, second_newest: Row) -> History | None:
        """Return the archived bars merged with the fresh copy, or None if nothing can be taken from the copy.

        `second_newest` is the time of the second newest last bar among all the symbols.
        """
        held = self.held
        is_trusted = self.context.overrides[self.symbol].is_trusted
        if not held:
            return self._without_errors(copy, second_newest)
        copy = copy[copy.times.searchsorted(held.times[0]) :]
        if not copy:
            return None
        if copy.times[0] > held.times[-1]:
            merged = self._with_stated_events(held.extended(copy))
            if not (is_trusted or self._may_bridge(merged, len(held))):
                return None
        elif copy.times[0] != held.times[0] and not np.isin(copy.times, held.times).any():
            return None
        else:
            known = self._version_most_like(copy, held)
            if not is_trusted and is_another_symbol(known, copy):
                self._doubt("Its prices move unlike those on record, as if they were another symbol's.")
                return None
            copy, _ = restated(known, copy, backdate=True)
            merged = self._with_stated_events(held[held.times < copy.times[0]].extended(copy))
        return merged if is_trusted else self._without_errors(merged, second_newest)

    def _version_most_like(self, copy: History, held: History) -> History:
        """Return the archived bars, or the same bars as they were first seen if the fresh copy moves more like those.

        While a history is too short to tell, a wrong file is taken as a correction. When the right one returns, it
        must be neither refused for that nor scaled to the wrong one's prices.
        """
        unlike = unlike_moves(held, copy).sum()
        if unlike <= 2:  # One corrected close explains that many.
            return held
        first_seen = self.archive.first_seen(self.symbol)
        first_seen = first_seen[np.isin(first_seen.times, held.times)]
        return first_seen if unlike_moves(first_seen, copy).sum() < unlike else held

    def _may_bridge(self, merged: History, row: int) -> bool:
        """Whether to take a copy that begins at `row`, after the last archived bar.

        No shared bar shows what happened in between. If sessions are missing, the copy is taken with a note, unless the
        price moves as if it had split.
        """
        before, after = merged.times[row - 1 : row + 1]
        if self.context.is_next(before, after):
            return True
        gap = f"The source has no bars between {label(before)} and {label(after)}"
        if is_large(_price_drop(merged, row - 1, row)):
            self._doubt(f"{gap}, and the price moves as if it had split.")
            return False
        self.update.notes.append(f"{self.symbol}: {gap}, so any dividend there is missed until it has.")
        return True

    def _with_stated_events(self, merged: History) -> History:
        """Return the bars with each split or dividend that the user stated.

        It replaces the vendor's event on that bar, and an event of the same size on a bar nearby.
        """
        merged = merged.with_rows(merged.times, merged.values.copy())
        for event in self.context.overrides[self.symbol].events:
            row = int(merged.times.searchsorted(np.datetime64(str(event.date))))
            if not 0 < row < len(merged):
                continue
            size = event.value or 0.0
            kind, no_event = (SPLIT, 1.0) if event.kind == "split" else (DIVIDEND, 0.0)
            near = range(max(row - NEAR, 1), min(row + NEAR + 1, len(merged)))
            listed = merged.values[kind, near.start : near.stop]
            listed[np.isclose(listed, size, rtol=0.01)] = no_event
            if kind == SPLIT:  # A short file may have the split folded in, so that the price shows it on another bar.
                showing = [
                    each
                    for each in near
                    if reconcile(_price_drop(merged, each - 1, each), [size]).kind is StepKind.SPLIT
                ]
                row = min(showing, key=lambda each: abs(each - row), default=row)
            merged.values[kind, row] = size
        return merged

    def _without_errors(self, merged: History, second_newest: Row) -> History:
        """Leave out the bars that look like a vendor's error. Where the archive has such a bar, its version stands."""
        is_distrusted = np.zeros(len(merged), bool)
        is_distrusted[self._unconfirmed_jumps(merged)] = True
        if not self.held:
            return merged.without(is_distrusted)
        if not self.context.is_live and _is_last_bar_misdated(merged) and merged.times[-1] > second_newest:
            is_distrusted[-1] = True
            self._doubt(f"Its last bar is dated {label(merged.times[-1])}, long after the others, and was left out.")
        for row in np.flatnonzero(is_distrusted):
            if archived := self.held[self.held.times == merged.times[row]]:
                merged.values[:, row] = archived.values[:, 0]
                is_distrusted[row] = False
        return merged.without(is_distrusted)

    def _unconfirmed_jumps(self, merged: History) -> list[int]:
        """Return the rows of the price jumps that no later bar bears out.

        Any recent jump also puts the symbol in doubt. An older one that lasted is added to the update's `jumps`.
        """
        confirmed_until = np.datetime64(self.context.overrides[self.symbol].confirmed_until)
        rows: list[int] = []
        for jump in jumps(merged if self.held else merged[-NEAR - 2 :]):
            row = int(merged.times.searchsorted(jump.time or _LONG_AGO))
            if merged.times[row] <= confirmed_until or row - 1 in rows:
                continue
            if row == len(merged) - 1:
                rows.append(row)
                self._doubt(f"{jump.message} That bar was left out.")
            elif not is_large(_price_drop(merged, row - 1, row + 1)):
                rows.append(row)
            elif row >= len(merged) - DOUBT_BARS:
                self._doubt(jump.message)
            elif jump.kind != "spike":
                self.update.jumps[self.symbol] = jump
        return rows

    def _doubt(self, why: str) -> None:
        """Keep the symbol from being traded for now, and tell the user why and how to settle it."""
        self.update.doubts[self.symbol] = f"No order in {self.symbol} for now. {why} {how_to_settle(self.symbol)}"


def how_to_settle(symbol: str) -> str:
    """Return the sentences that tell the user how to end a doubt about a symbol's prices."""
    command = f"sinnbot paper correct --symbol {symbol}"
    return f"If the source is right: {command}. If it lacks a split, add: --split RATIO --date DATE"


def _price_drop(history: History, first: int, last: int) -> float:
    """Return the close of the first row divided by that of the last, after allowing for the splits between them."""
    return float(history.close[first] / history.close[last] / history.values[SPLIT, first + 1 : last + 1].prod())


def _is_last_bar_misdated(history: History) -> bool:
    """Whether the last bar is dated far later than the spacing of the bars before it suggests."""
    steps = np.diff(history.times[-NEAR:])
    return len(steps) > 1 and steps[-1] > _LEAP and bool(steps[-1] > 5 * steps[:-1].max())


def _corrected_timeline(seen: Bars, histories: Histories, gone: Histories) -> Times:
    """Return the times of the archive's rows as they should be after the corrections.

    A row goes if every bar in it is withdrawn (`gone`). A row is inserted in the past if at least half of the members
    now have a bar there.
    """
    times = seen.times.to_numpy()
    lost = collections.Counter(time for each in gone.values() for time in each.times)
    counts = {time: np.count_nonzero(~np.isnan(seen.traded.close[times.searchsorted(time)])) for time in lost}
    kept = times[~np.isin(times, np.array([time for time in lost if lost[time] == counts[time]], times.dtype))]
    added: collections.Counter[Row] = collections.Counter()
    for symbol in gone:
        past = histories[symbol].until(kept[-1]).times
        unknown = past[times[times.searchsorted(past)] != past]
        added.update(unknown[seen.members[times.searchsorted(unknown), seen.symbols.index(symbol)]])
    voters = np.count_nonzero(seen.members[-1, [seen.symbols.index(symbol) for symbol in histories]]) if added else 0
    return np.union1d(kept, np.array([time for time, count in added.items() if 2 * count >= voters], times.dtype))

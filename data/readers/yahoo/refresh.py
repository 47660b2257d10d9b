"""Bring one ticker's stored bars up to date."""

from dataclasses import replace
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np

from data.history import PRICES, Finding, History, label
from data.quality.reconciler import NOISE
from data.quality.revisions import differences, join
from data.readers.vendors.store import Store, StoredBars
from data.readers.yahoo import splits
from data.readers.yahoo.client import Failure, Reply, YahooClient, YahooError
from data.readers.yahoo.intraday import intraday_reply
from data.readers.yahoo.reply import as_traded
from sinnbot_runtime.errors import InputError

_EARLIEST_ZONE = "Pacific/Kiritimati"
_SINGLE_PRECISION = 3e-7  # the noise in Yahoo's prices


def refresh(
    symbol: str, before: StoredBars | None, store: Store, client: YahooClient, now: datetime, full: bool
) -> StoredBars:
    """Ask for the bars that follow those stored `before`, or with `full` for all, and store what is new."""
    if store.minutes:
        reply = intraday_reply(symbol, before, store.minutes, client, now, full)
    else:
        reply = client.bars(symbol, None if before is None or full else _start_of_overlap(before))
    with store.locked(symbol):
        stored = store.read(symbol) or store.empty(symbol, reply.currency)  # another process may have been quicker
        if reply.currency != stored.currency:
            raise InputError(f"Yahoo now quotes {symbol} in {reply.currency}; it is stored in {stored.currency}.")
        updated = _replaced(stored, reply, now) if full or not len(stored.times) else _extended(stored, reply, now)
        updated = replace(updated, listing=reply.listing)
        has_rows_added = len(updated.times) > len(stored.times)
        if has_rows_added or updated.findings != stored.findings or updated.listing != stored.listing:
            store.write(updated)
    return updated


def _start_of_overlap(stored: StoredBars) -> datetime:
    zone = stored.listing.zone if stored.listing else _EARLIEST_ZONE
    return datetime.combine(stored.start_of_overlap.date(), time(), ZoneInfo(zone))


def _replaced(stored: StoredBars, reply: Reply, now: datetime) -> StoredBars:
    """Return the stored bars with Yahoo's version of every bar added."""
    seen = stored.history()
    fresh = _finished_bars(stored, reply, now, splits.not_applied(reply, now.date() - splits.UNSETTLED))
    changed = differences(seen, fresh)
    count = int(np.isin(changed.times, seen.times).sum())
    notes = [f"a full fetch on {now.date()} replaced {count:,} stored bars"] if count else []
    return stored.adding(changed, now).noting(fresh.findings, notes)


def _extended(stored: StoredBars, reply: Reply, now: datetime) -> StoredBars:
    """Return the stored bars with the reply's new bars added, and its revisions of the bars that it repeats."""
    symbol, listed = stored.symbol, splits.listed(reply)
    fresh = _finished_bars(stored, reply, now, splits.not_applied(reply, stored.first_bar_seen - splits.UNSETTLED))

    # Bars first fetched close to a split had nothing to vouch for their units. The bars after it show them.
    notes, fetched_on = [], stored.first_bar_seen
    for day, ratio in listed.items():
        if not reply.minutes and abs(day - fetched_on) <= splits.UNSETTLED and np.datetime64(day) <= fresh.times[-1]:
            restated = splits.restated(stored.history(), fresh, day, ratio)
            if len(restated):
                stored = stored.adding(restated, now)
                notes.append(f"the bars before the split of {day} were off by its ratio, and are restated")

    # From here on the stored bars are the judge of which splits are in the reply's prices.
    seen, days = stored.history(), list(listed)
    if days:
        versions = [_finished_bars(stored, reply, now, days[first:]) for first in range(len(days) + 1)]
        fresh = max(fresh, *versions, key=lambda version: _agreement(seen, version))

    joined = join(seen, fresh)
    if reply.minutes and fresh.times[0] > seen.times[-1]:
        message = (
            f"Yahoo no longer has the bars of {symbol} between {label(seen.times[-1])} and {label(fresh.times[0])}."
        )
        fresh = replace(fresh, findings=(*fresh.findings, Finding("gap", message, fresh.times[0])))
    elif not joined.overlap:
        raise InputError(
            f"Yahoo's bars for {symbol} do not overlap the stored ones. Run: sinnbot data fetch --full {symbol}"
        )
    changed = joined.new if joined.revised is None else joined.revised.extended(joined.new)
    notes += {each.time: str(each) for each in joined.revisions}.values()  # one for each bar
    if joined.rescale != 1 and len(joined.new):
        booked_on = label(joined.new.times[0])
        notes.append(f"past prices were divided by {joined.rescale:.6g}, which is booked as an event on {booked_on}")
    return stored.adding(changed, now).noting(fresh.findings, notes)


def _finished_bars(stored: StoredBars, reply: Reply, now: datetime, not_applied: list[date]) -> History:
    """Return the reply's final bars as they traded. A stored price that Yahoo has only rounded since is kept."""
    seen, fresh = stored.history(), as_traded(stored.symbol, reply, now, not_applied)
    if not len(fresh):
        raise YahooError(stored.symbol, Failure.EMPTY)
    _, ours, theirs = np.intersect1d(seen.times, fresh.times, return_indices=True)
    was, values = seen.values[PRICES, ours], fresh.values.copy()
    is_rounded = np.isclose(values[PRICES, theirs], was, rtol=_SINGLE_PRECISION, atol=0.5 / 10**reply.decimals)
    values[PRICES, theirs] = np.where(is_rounded, was, values[PRICES, theirs])
    return fresh.with_rows(fresh.times, values)


def _agreement(seen: History, fresh: History) -> int:
    _, ours, theirs = np.intersect1d(seen.times, fresh.times, return_indices=True)
    return int(np.isclose(seen.close[ours], fresh.close[theirs], rtol=NOISE, atol=0).sum())

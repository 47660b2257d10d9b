"""Bring one ticker's stored bars up to date with a reply from Yahoo."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from data.history import Finding, History, label
from data.quality.reconciler import NOISE
from data.quality.revisions import join
from data.readers.vendors.batch import VendorBatch
from data.readers.vendors.store import StoredBars
from data.readers.yahoo import splits
from data.readers.yahoo.client import Reply, YahooClient
from data.readers.yahoo.intraday import intraday_reply
from data.readers.yahoo.reply import final_bars
from sinnbot_runtime.errors import InputError

_EARLIEST_ZONE = "Pacific/Kiritimati"  # A day starts here first, so this serves a ticker whose zone is not stored.


def refresh(before: StoredBars, batch: VendorBatch, client: YahooClient) -> History:
    """Fetch a ticker's newest bars, or all of them in a full batch. Store what is new, and return its history.

    `before` has the ticker's bars as they were stored when the batch began.
    """
    symbol = before.symbol
    if minutes := before.minutes:
        reply = intraday_reply(before, minutes, batch, client)
    elif before and not batch.full:
        zone = before.listing.zone if before.listing else _EARLIEST_ZONE
        reply = client.bars(symbol, before.start_of_overlap.replace(tzinfo=ZoneInfo(zone)))
    else:
        reply = client.bars(symbol, None)

    def merge(stored: StoredBars) -> StoredBars:
        """Return the ticker's stored bars with the reply's bars, currency and listing in them."""
        if stored and reply.currency != stored.currency:
            raise InputError(f"Yahoo now quotes {symbol} in {reply.currency}; it is stored in {stored.currency}.")
        stored = replace(stored, currency=reply.currency, listing=reply.listing)
        if stored and not batch.full:
            return _extended(stored, reply, batch.now)
        fresh = final_bars(stored, reply, batch.now, splits.not_applied(reply, batch.now.date()))
        return stored.overruled_by(fresh, batch.now)

    return batch.update(symbol, merge)


def _extended(stored: StoredBars, reply: Reply, now: datetime) -> StoredBars:
    """Return the stored bars with the reply's new bars added, and with the reply's revisions of stored bars."""
    listed = splits.listed(reply)
    # Whether the stored prices allow for a split was decided by the last fetch that wrote the oldest bar.
    fetched_on = stored.seen[stored.times == stored.times.min()].max().item().date()
    fresh = final_bars(stored, reply, now, splits.not_applied(reply, fetched_on))

    # Bars that were first fetched close to a split may be off by its ratio. A reply from after the split shows that.
    notes = []
    for day, ratio in listed.items():
        can_be_checked = abs(day - fetched_on) <= splits.UNSETTLED and np.datetime64(day) <= fresh.times[-1]
        if can_be_checked and not stored.minutes and (restated := splits.restated(stored.history(), fresh, day, ratio)):
            stored = stored.adding(restated, now)
            notes.append(f"the bars before the split of {day} were off by its ratio, and are restated")

    # Yahoo applies splits oldest first. Try each number of applied splits, and keep the best match to the stored bars.
    held = stored.history()
    if days := list(listed):
        versions = [final_bars(stored, reply, now, days[applied:]) for applied in range(len(days) + 1)]
        fresh = max(fresh, *versions, key=lambda each: np.sum(abs(splits.close_ratios(held, each) - 1) <= NOISE))

    joined = join(held, fresh)
    findings = list(fresh.findings)
    first = fresh.times[0]
    last = held.times[-1]
    if stored.minutes and first > last:
        message = f"Yahoo no longer has the bars of {stored.symbol} between {label(last)} and {label(first)}."
        findings.append(Finding("gap", message, first))
    elif not joined.overlap:
        raise InputError(f"Yahoo's bars do not overlap the stored ones. Run: sinnbot data fetch --full {stored.symbol}")
    if joined.revised:
        stored = stored.adding(joined.revised, now)
    notes += {each.time: str(each) for each in joined.revisions}.values()  # This keeps one note for each bar.
    if joined.rescale != 1 and joined.new:
        booked_on = label(joined.new.times[0])
        notes.append(f"past prices were divided by {joined.rescale:.6g}, which is booked as an event on {booked_on}")
    return stored.adding(joined.new, now).noting(findings, notes)

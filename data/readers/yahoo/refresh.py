"""Bring one ticker's stored bars up to date with a reply from Yahoo."""

from dataclasses import replace
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np

from data.history import PRICES, Finding, History, label
from data.quality.reconciler import NOISE
from data.quality.revisions import differences, join
from data.readers.vendors.batch import VendorBatch
from data.readers.vendors.store import StoredBars
from data.readers.yahoo import splits
from data.readers.yahoo.client import Failure, Reply, YahooClient, YahooError
from data.readers.yahoo.intraday import intraday_reply
from data.readers.yahoo.reply import as_traded
from sinnbot_runtime.errors import InputError

_EARLIEST_ZONE = "Pacific/Kiritimati"  # A day starts here first, so this serves a ticker whose zone is not stored.
_SINGLE_PRECISION = 3e-7  # Yahoo's prices are off by up to this share, because it computes in single precision.


def refresh(symbol: str, batch: VendorBatch, client: YahooClient) -> History:
    """Fetch a ticker's newest bars, or all of them in a full batch. Store what is new, and return its history."""
    before = batch.behind[symbol]
    if minutes := batch.store.minutes:
        reply = intraday_reply(symbol, minutes, batch, client)
    elif before and not batch.full:
        zone = before.listing.zone if before.listing else _EARLIEST_ZONE
        reply = client.bars(symbol, datetime.combine(before.start_of_overlap, time(), ZoneInfo(zone)))
    else:
        reply = client.bars(symbol, None)

    def merge(stored: StoredBars) -> StoredBars:
        """Return the ticker's stored bars with the reply's bars and listing in them."""
        if reply.currency != stored.currency:
            raise InputError(f"Yahoo now quotes {symbol} in {reply.currency}; it is stored in {stored.currency}.")
        add_bars = _replaced if batch.full or not len(stored.times) else _extended
        return replace(add_bars(stored, reply, batch.now), listing=reply.listing)

    return batch.update(symbol, reply.currency, merge)


def _replaced(stored: StoredBars, reply: Reply, now: datetime) -> StoredBars:
    """Return the stored bars with Yahoo's version of every bar added, as a first or a full fetch needs."""
    seen = stored.history()
    fresh = _final_bars(stored, reply, now, splits.not_applied(reply, now.date() - splits.UNSETTLED))
    changed = differences(seen, fresh)
    count = np.isin(changed.times, seen.times).sum()
    notes = [f"a full fetch on {now.date()} replaced {count:,} stored bars"] if count else []
    return stored.adding(changed, now).noting(fresh.findings, notes)


def _extended(stored: StoredBars, reply: Reply, now: datetime) -> StoredBars:
    """Return the stored bars with the reply's new bars added, and its revisions of the bars that it repeats."""
    symbol = stored.symbol
    listed = splits.listed(reply)
    # The fetch that last wrote the oldest bar has set the units of all the others.
    fetched_on = stored.seen[stored.times == stored.times.min()].max().item().date()
    fresh = _final_bars(stored, reply, now, splits.not_applied(reply, fetched_on - splits.UNSETTLED))

    # Bars first fetched close to a split had nothing to vouch for their units. The bars after the split show them.
    notes = []
    for day, ratio in listed.items():
        can_be_checked = abs(day - fetched_on) <= splits.UNSETTLED and np.datetime64(day) <= fresh.times[-1]
        if can_be_checked and not reply.minutes and (restated := splits.restated(stored.history(), fresh, day, ratio)):
            stored = stored.adding(restated, now)
            notes.append(f"the bars before the split of {day} were off by its ratio, and are restated")

    # From here on the stored bars are the judge of which splits are in the reply's prices.
    seen = stored.history()
    if days := list(listed):
        versions = [_final_bars(stored, reply, now, days[first:]) for first in range(len(days) + 1)]
        fresh = max(fresh, *versions, key=lambda version: _equal_closes(seen, version))

    joined = join(seen, fresh)
    findings = list(fresh.findings)
    first, last = fresh.times[0], seen.times[-1]
    if reply.minutes and first > last:
        message = f"Yahoo no longer has the bars of {symbol} between {label(last)} and {label(first)}."
        findings.append(Finding("gap", message, first))
    elif not joined.overlap:
        raise InputError(
            f"Yahoo's bars for {symbol} do not overlap the stored ones. Run: sinnbot data fetch --full {symbol}"
        )
    if joined.revised:
        stored = stored.adding(joined.revised, now)
    notes += {each.time: str(each) for each in joined.revisions}.values()  # This keeps one note for each bar.
    if joined.rescale != 1 and joined.new:
        booked_on = label(joined.new.times[0])
        notes.append(f"past prices were divided by {joined.rescale:.6g}, which is booked as an event on {booked_on}")
    return stored.adding(joined.new, now).noting(findings, notes)


def _final_bars(stored: StoredBars, reply: Reply, now: datetime, not_applied: list[date]) -> History:
    """Return the reply's final bars as they traded. A stored price that Yahoo has only rounded since is kept.

    `not_applied` has the days of the splits that the reply lists, but that its prices do not yet allow for.
    """
    fresh = as_traded(stored.symbol, reply, now, not_applied)
    if not fresh:
        raise YahooError(stored.symbol, Failure.EMPTY)
    seen = stored.history()
    _, ours, theirs = np.intersect1d(seen.times, fresh.times, return_indices=True)
    old = seen.values[PRICES, ours]
    new = fresh.values[PRICES, theirs]
    is_rounded = np.isclose(new, old, rtol=_SINGLE_PRECISION, atol=0.5 / 10**reply.decimals)
    fresh.values[PRICES, theirs] = np.where(is_rounded, old, new)
    return fresh


def _equal_closes(seen: History, fresh: History) -> int:
    """Count the bars that both histories have with the same close."""
    _, ours, theirs = np.intersect1d(seen.times, fresh.times, return_indices=True)
    return int(np.isclose(seen.close[ours], fresh.close[theirs], rtol=NOISE, atol=0).sum())

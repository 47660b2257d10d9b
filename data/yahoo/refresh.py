"""Bring one ticker's stored bars up to date."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from data.history import Finding, History, label
from data.quality.revisions import NOISE, join
from data.yahoo import store
from data.yahoo.client import Client, Failure, Reply, YahooError
from data.yahoo.reply import as_traded
from data.yahoo.store import StoredBars
from sinnbot_runtime.errors import InputError

OVERLAP = 10  # stored bars that each refresh asks for again
_LONG_WEEKEND = 4  # days


def refresh(symbol: str, client: Client, now: datetime, full: bool = False) -> History:
    """The ticker's history. If Yahoo fails and there are stored bars, those, with a "stale" finding."""
    before = store.read(symbol)
    try:
        start = None if before is None or full else before.history().times[-OVERLAP:][0].item().date()
        reply = client.bars(symbol, start)
        with store.locked(symbol):
            before = store.read(symbol)  # another process may have been quicker
            bars = _updated(before or StoredBars.empty(symbol, reply.currency), reply, now, full)
            if before is None or len(bars.times) > len(before.times) or bars.findings != before.findings:
                store.write(bars)
        failure = ""
    except InputError as error:
        if before is None:
            raise
        bars, failure = before, f"{error} Using the stored bars. "

    history = bars.history()
    # A revision is news once. It stays in the store.
    known = before.findings if before else ()
    findings = [each for each in bars.findings if each.kind != "revised" or each not in known]
    age = (now.date() - history.times[-1].item().date()).days
    if failure or age > _LONG_WEEKEND:
        days = "1 day" if age == 1 else f"{age} days"
        message = f"{failure}The newest bar of {symbol}, {label(history.times[-1])}, is {days} old."
        findings.append(Finding("stale", message, history.times[-1]))
    return replace(history, findings=tuple(findings))


def _updated(bars: StoredBars, reply: Reply, now: datetime, full: bool) -> StoredBars:
    symbol, seen = bars.symbol, bars.history()
    if reply.currency != bars.currency:
        raise InputError(f"Yahoo now quotes {symbol} in {reply.currency}; it is stored in {bars.currency}.")
    fresh = as_traded(symbol, reply, now)
    if not len(fresh):
        raise YahooError(symbol, Failure.EMPTY)
    if full or not len(seen):
        changed = _differences(seen, fresh)
        count = int(np.isin(changed.times, seen.times).sum())
        notes = [f"a full fetch on {now.date()} replaced {count:,} stored bars"] if count else []
    else:
        # Yahoo may list a split days before it rescales the past. The stored bars show whether it has.
        unscaled = as_traded(symbol, reply, now, undo_splits=False)
        joined = join(seen, unscaled if _agreement(seen, unscaled) > _agreement(seen, fresh) else fresh)
        if not joined.overlap:
            raise InputError(
                f"Yahoo's bars for {symbol} do not overlap the stored ones. Run: sinnbot data fetch --full {symbol}"
            )
        changed = joined.new if joined.revised is None else joined.revised.extended(joined.new)
        notes = list({each.time: str(each) for each in joined.revisions}.values())  # one for each bar
        if joined.rescale != 1 and len(joined.new):
            day = label(joined.new.times[0])
            notes.append(f"past prices were divided by {joined.rescale:.6g}, which is booked as an event on {day}")
    findings = list(bars.findings)
    # An empty newest row is a bar that has not come yet.
    noted = {(each.kind, each.time) for each in findings}
    findings += [each for each in fresh.findings if each.kind != "empty" and (each.kind, each.time) not in noted]
    if notes:
        more = f"; and {len(notes) - 3:,} more" if len(notes) > 3 else ""
        message = f"Yahoo revised {symbol}: {'; '.join(notes[:3])}{more}."
        if all(message != each.message for each in findings):
            findings.append(Finding("revised", message, fresh.times[-1]))
    return replace(bars.adding(changed, now), findings=tuple(findings))


def _agreement(seen: History, fresh: History) -> int:
    _, ours, theirs = np.intersect1d(seen.times, fresh.times, return_indices=True)
    return int(np.isclose(seen.close[ours], fresh.close[theirs], rtol=NOISE, atol=0).sum())


def _differences(seen: History, fresh: History) -> History:
    if not len(seen):
        return fresh
    same_row = seen[np.minimum(seen.times.searchsorted(fresh.times), len(seen) - 1)]
    same = np.isclose(same_row.values, fresh.values, rtol=NOISE, atol=0, equal_nan=True).all(axis=0)
    return fresh[~same | (same_row.times != fresh.times)]

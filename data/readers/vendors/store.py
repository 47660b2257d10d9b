"""One file for each feed, length of bar and symbol, holding every version of every bar with when it was first seen."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from data.feeds import YAHOO, VendorFeed, feed_named, minutes_in
from data.history import CLOSE, FIELDS, TIME, VOLUME, Finding, Floats, History, Provenance, Times, label
from data.readers.vendors.listing import Listing
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import data_folder

FORMAT = 1
OVERLAP = 10  # stored bars that each refresh asks for again
_LONG_WEEKEND = 4  # days


@dataclass(frozen=True)
class StoredBars:
    """Rows are only ever added. A revised bar is a later row with the same time."""

    symbol: str
    provenance: Provenance
    currency: str | None
    times: Times
    values: Floats  # FIELDS × row
    seen: Times  # UTC
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None  # a file need not have one, and gains it at its next refresh
    renamed_to: str | None = None  # what the vendor calls it now

    @property
    def last_day(self) -> date:
        day: date = self.times.max().item().date()
        return day

    @property
    def first_bar_seen(self) -> date:
        """The day on which the oldest bar was last written, and with it the units of all the rest were set."""
        day: date = self.seen[self.times == self.times.min()].max().item().date()
        return day

    @property
    def start_of_overlap(self) -> datetime:
        """The time of the first bar that a refresh asks for again."""
        start: datetime = np.unique(self.times)[-OVERLAP:][0].item()
        return start

    def is_current(self, now: datetime) -> bool:
        """Whether it has the newest bar that is due."""
        if self.listing is None:
            return False
        if minutes := self.provenance.minutes:
            return bool(self.times.max().item() >= self.listing.grid(minutes).last_final(now))
        return self.last_day >= self.listing.last_due(now)

    def rows(self, which: slice | NDArray[np.bool_]) -> "StoredBars":
        return replace(self, times=self.times[which], values=self.values[:, which], seen=self.seen[which])

    def adding(self, bars: "History | StoredBars", seen: datetime | Times) -> "StoredBars":
        """Return these rows followed by `bars`, which were first seen at one moment or each at its own."""
        return replace(
            self,
            times=np.concatenate((self.times, bars.times)),
            values=np.concatenate((self.values, bars.values), axis=1),
            seen=np.append(self.seen, np.full(len(bars.times), _utc(seen) if isinstance(seen, datetime) else seen)),
        )

    def noting(self, found: Iterable[Finding], revisions: list[str]) -> "StoredBars":
        """With the findings that are new, and one more for the notes on what was revised."""
        findings = list(self.findings)
        # An empty newest row is a bar that has not come yet.
        noted = {(each.kind, each.time) for each in findings}
        findings += [each for each in found if each.kind != "empty" and (each.kind, each.time) not in noted]
        if revisions:
            more = f"; and {len(revisions) - 3:,} more" if len(revisions) > 3 else ""
            vendor = self.provenance.source.partition(" ")[0]
            message = f"{vendor} revised {self.symbol}: {'; '.join(revisions[:3])}{more}."
            if all(message != each.message for each in findings):
                findings.append(Finding("revised", message, self.times.max()))
        return replace(self, findings=tuple(findings))

    def history(self, as_of: datetime | None = None) -> History:
        """The newest version of each bar, or the newest that was known at `as_of`."""
        known = np.arange(len(self.times)) if as_of is None else np.flatnonzero(self.seen <= _utc(as_of))
        times, newest = np.unique(self.times[known[::-1]], return_index=True)
        values = self.values.take(known[::-1][newest], axis=1)
        provenance = self.provenance
        if provenance.minutes and self.listing:
            provenance = provenance._replace(exchange=self.listing.exchange)
        return History(times, values, provenance, self.currency, self.findings)

    def with_volume_in_units(self, as_of: datetime | None = None) -> History:
        """The history for trading on. Yahoo gives a coin's volume in money, but an order's size is in coins."""
        history = self.history(as_of)
        if self.listing and self.listing.instrument == "CRYPTOCURRENCY":
            history.values[VOLUME] /= history.values[CLOSE]
        return history

    def delivered(self, before: "StoredBars | None", now: datetime, error: str = "") -> History:
        """The history after a refresh of the bars stored `before`, which may have failed with `error`."""
        # A revision is news once. It stays on record in the store.
        known = set(before.findings) if before else set()
        findings = [each for each in self.findings if each.kind != "revised" or each not in known]
        history, age = self.with_volume_in_units(), (now.date() - self.last_day).days
        if error or (age > _LONG_WEEKEND and not self.is_current(now)):
            days = "1 day" if age == 1 else f"{age} days"
            cause = f"{error} Using the stored bars. " if error else ""
            message = f"{cause}The newest bar of {self.symbol}, {label(history.times[-1])}, is {days} old."
            findings.append(Finding("stale", message, history.times[-1]))
        return replace(history, findings=tuple(findings))


class Store:
    """The part of the store for one feed and one length of bar. `minutes` is None for daily bars."""

    def __init__(self, feed: VendorFeed = YAHOO, minutes: int | None = None) -> None:
        self.feed, self.minutes = feed, minutes

    def empty(self, symbol: str, currency: str | None) -> StoredBars:
        none = np.empty(0, TIME)
        return StoredBars(symbol, self._provenance(symbol), currency, none, np.empty((len(FIELDS), 0)), none)

    def listings(self, symbols: Iterable[str]) -> dict[str, Listing]:
        """Of those symbols for which the store has one."""
        found = {}
        for symbol in symbols:
            with suppress(InputError):  # loading the symbol reports it
                if (bars := self.read(symbol)) and bars.listing:
                    found[symbol] = bars.listing
        return found

    def path_of(self, symbol: str) -> Path:
        folder = data_folder() / self.feed.folder
        if self.minutes:
            folder /= f"{self.minutes}m"
        return folder / f"{quote(symbol, safe='')}.npz"

    def read(self, symbol: str) -> StoredBars | None:
        """Needs no lock, because a file is only ever replaced whole."""
        path = self.path_of(symbol)
        if not path.exists():
            return None
        try:
            with path.open("rb") as handle, np.load(handle) as file:
                about = json.loads(file["about"].item())
                if about["format"] <= FORMAT:
                    return self._unpacked(symbol, about, file["times"], file["values"], file["seen"])
        except Exception:  # a damaged archive can raise anything
            raise InputError(f"{path} is damaged or unreadable. Move it away to fetch {symbol} afresh.") from None
        raise InputError(f"{path} was written by a newer sinnbot (format {about['format']}). Upgrade sinnbot.")

    def write(self, bars: StoredBars) -> None:
        """Call it under `locked`."""
        about = {
            "format": FORMAT,
            "currency": bars.currency,
            "findings": [(kind, message, str(time)) for kind, message, time in bars.findings],
            "listing": bars.listing.as_stored() if bars.listing else None,
            "renamed_to": bars.renamed_to,
        }
        with replacing(self.path_of(bars.symbol)) as draft, draft.open("wb") as file:
            np.savez(file, about=json.dumps(about), times=bars.times, values=bars.values, seen=bars.seen)

    @contextmanager
    def locked(self, symbol: str) -> Iterator[None]:
        from filelock import FileLock

        path = self.path_of(symbol)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock"), timeout=30):
                yield
        except OSError as error:  # which includes waiting too long for the lock
            raise InputError(f"Cannot write {path}: {error.strerror or 'another process holds it'}.") from None

    def _unpacked(self, symbol: str, about: dict[str, Any], times: Times, values: Floats, seen: Times) -> StoredBars:
        return StoredBars(
            symbol,
            self._provenance(symbol),
            about["currency"],
            times.astype(TIME),
            values.reshape(len(FIELDS), len(seen)),
            seen.astype(TIME),
            tuple(Finding(kind, text, np.datetime64(at, "us")) for kind, text, at in about["findings"]),
            Listing(**about["listing"], delay=self.feed.delay) if about.get("listing") else None,
            about.get("renamed_to"),
        )

    def _provenance(self, symbol: str) -> Provenance:
        return Provenance(f"{self.feed.vendor} {symbol}", in_utc=bool(self.minutes), minutes=self.minutes)


def stored(
    symbol: str, as_of: datetime | None = None, *, feed: str | None = None, interval: str | None = None
) -> History:
    """A ticker's bars from the store alone: as they are now, or as they were known at `as_of`."""
    if (bars := Store(feed_named(feed), minutes_in(interval)).read(symbol.upper())) is None:
        raise InputError(f"{symbol} is not in the store. Run: sinnbot data fetch {symbol}")
    return bars.with_volume_in_units(as_of)


def _utc(time: datetime) -> np.datetime64:
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "us")

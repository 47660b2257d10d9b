"""The price store keeps every version of every fetched bar, in one file for each feed, length of bar and symbol."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

import numpy as np

from data.feeds import YAHOO, VendorFeed, feed_named, minutes_in
from data.history import VOLUME, Finding, Floats, History, Provenance, Selection, Times, some
from data.quality.reconciler import NOISE
from data.quality.revisions import differences, revisions_of
from data.readers.vendors.listing import Listing
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import data_folder

FORMAT = 1
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|COM\d|LPT\d)\.")  # On Windows, no file's name may begin like this.
OVERLAP = 10  # Each refresh asks again for this many of the newest stored bars, to notice revisions.


@dataclass(frozen=True)
class StoredBars:
    """The content of one symbol's file. A symbol that has no file yet has no rows, and counts as false.

    Rows are only ever added: a revised bar is a later row with the same time. `bars[a:b]` selects rows.
    """

    symbol: str
    vendor: str
    minutes: int | None  # The length of an intraday bar, or None for daily bars.
    currency: str | None
    times: Times
    values: Floats  # The shape is FIELDS × rows.
    seen: Times  # When each row was fetched, in UTC.
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None  # An older file has no listing, and gains one at its next refresh.
    renamed_to: str | None = None  # The vendor's present name for the symbol, if the name has changed.

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Selection) -> "StoredBars":
        return replace(self, times=self.times[rows], values=self.values[:, rows], seen=self.seen[rows])

    @property
    def last_day(self) -> date:
        """The date of the newest bar."""
        day: date = self.times.max().item().date()
        return day

    @property
    def start_of_overlap(self) -> datetime:
        """The time of the first stored bar that a refresh asks for again."""
        start: datetime = np.unique(self.times)[-OVERLAP:][0].item()
        return start

    def is_current(self, now: datetime) -> bool:
        """Whether the newest bar that is due at `now` is stored, so that the vendor need not be asked."""
        if self.listing is None:
            return False
        if self.minutes:
            return bool(self.times.max() >= self.listing.grid(self.minutes).last_final(now))
        return self.last_day >= self.listing.last_due(now)

    def adding(self, bars: "History | StoredBars", seen: datetime | Times) -> "StoredBars":
        """Return a copy with `bars` appended. `seen` is when they were fetched: one moment, or one for each bar."""
        return replace(
            self,
            times=np.append(self.times, bars.times),
            values=np.hstack((self.values, bars.values)),
            seen=np.append(self.seen, np.full(len(bars), utc(seen) if isinstance(seen, datetime) else seen)),
        )

    def overruled_by(self, fresh: History, now: datetime, volume_slack: float = NOISE) -> "StoredBars":
        """Return a copy with each new or changed bar of `fresh` appended, and with findings that say what changed.

        A bar does not count as changed if only its volume differs, by no more than the share `volume_slack`.
        """
        held = self.history()
        changed = differences(held, fresh, volume_slack)
        revisions = revisions_of(held, changed[np.isin(changed.times, held.times)])
        return self.adding(changed, now).noting(fresh.findings, list(map(str, revisions)))

    def noting(self, new: Iterable[Finding], revisions: list[str]) -> "StoredBars":
        """Return a copy with the `new` findings that are not yet on record, and one that sums up the `revisions`."""
        noted = {(each.kind, each.time) for each in self.findings}
        findings = list(self.findings)
        # A vendor's empty row is no fault: it lists an event, or stands for a bar that has not come yet.
        findings += (each for each in new if each.kind != "empty" and (each.kind, each.time) not in noted)
        message = f"{self.vendor} revised {self.symbol}: {some(revisions, 3)}."
        if revisions and all(message != each.message for each in findings):
            findings.append(Finding("revised", message, self.times.max()))
        return replace(self, findings=tuple(findings))

    def history(self) -> History:
        """Return the newest version of each bar, with the volume as the vendor counts it."""
        times, from_end = np.unique(self.times[::-1], return_index=True)
        exchange = self.listing.exchange if self.minutes and self.listing else None
        source = f"{self.vendor} {self.symbol}"
        provenance = Provenance(source, in_utc=bool(self.minutes), exchange=exchange, minutes=self.minutes)
        return History(times, self.values.take(-1 - from_end, axis=1), provenance, self.currency, self.findings)

    def with_volume_in_units(self) -> History:
        """Return the history to trade on. Yahoo gives a coin's volume in money, but an order's size is in coins."""
        history = self.history()
        if self.listing and self.listing.instrument == "CRYPTOCURRENCY":
            history.values[VOLUME] /= history.close
        return history


@dataclass
class Store:
    """The part of the price store that holds one feed's bars of one length. `minutes` is None for daily bars."""

    feed: VendorFeed = YAHOO
    minutes: int | None = None

    def empty(self, symbol: str, currency: str | None = None) -> StoredBars:
        """Return the record of a symbol that has no bars yet, for its first fetch to add to."""
        nothing = History.of([], [])
        return StoredBars(
            symbol, self.feed.vendor, self.minutes, currency, nothing.times, nothing.values, nothing.times
        )

    def read_each(self, symbols: Iterable[str]) -> Iterator[StoredBars]:
        """Yield each symbol's stored bars. An unreadable file is skipped, because loading the symbol reports it."""
        for symbol in symbols:
            with suppress(InputError):
                yield self.read(symbol)

    def listings(self, symbols: Iterable[str]) -> dict[str, Listing]:
        """Return where each symbol trades, for the symbols whose files say so."""
        return {bars.symbol: bars.listing for bars in self.read_each(symbols) if bars.listing}

    def path_of(self, symbol: str) -> Path:
        """Return the path of a symbol's file.

        Characters such as `^` are percent-encoded in its name. So is the first letter of a name such as CON or PRN,
        which Windows keeps for a device.
        """
        folder = data_folder() / self.feed.folder
        if self.minutes:
            folder /= f"{self.minutes}m"
        name = f"{quote(symbol, safe='')}.npz"
        # Up to release 2.0.0 a device's name was not encoded. Such a file, where one could be written, stays in use.
        if _DEVICE.match(name) and not (folder / name).is_file():
            name = f"%{ord(name[0]):X}{name[1:]}"
        return folder / name

    def read(self, symbol: str) -> StoredBars:
        """Return a symbol's stored bars, which may be none. Files are replaced whole, so this needs no lock."""
        path = self.path_of(symbol)
        if not path.exists():
            return self.empty(symbol)
        try:
            with path.open("rb") as handle, np.load(handle) as file:
                about = json.loads(file["about"].item())
                if about["format"] <= FORMAT:
                    return StoredBars(
                        symbol,
                        self.feed.vendor,
                        self.minutes,
                        about["currency"],
                        file["times"],
                        file["values"],
                        file["seen"],
                        findings=tuple(
                            Finding(kind, message, None if time == "None" else np.datetime64(time, "us"))
                            for kind, message, time in about["findings"]
                        ),
                        listing=Listing(**about["listing"], delay=self.feed.delay) if about.get("listing") else None,
                        renamed_to=about.get("renamed_to"),
                    )
        except Exception:  # A damaged archive can raise anything.
            raise InputError(f"{path} is damaged or unreadable. Move it away to fetch {symbol} afresh.") from None
        raise InputError(f"{path} was written by a newer sinnbot (format {about['format']}). Upgrade sinnbot.")

    def write(self, bars: StoredBars) -> None:
        """Replace a symbol's file in one step. The caller must hold `locked` for the symbol."""
        about = {
            "format": FORMAT,
            "currency": bars.currency,
            "findings": [(kind, message, str(time)) for kind, message, time in bars.findings],
            "listing": bars.listing and bars.listing.as_stored(),
            "renamed_to": bars.renamed_to,
        }
        with replacing(self.path_of(bars.symbol)) as draft, draft.open("wb") as file:
            np.savez(file, about=json.dumps(about), times=bars.times, values=bars.values, seen=bars.seen)

    @contextmanager
    def locked(self, symbol: str) -> Iterator[None]:
        """Keep other processes from writing a symbol's file, and turn a failure to write it into an InputError."""
        from filelock import FileLock

        path = self.path_of(symbol)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock"), timeout=30):
                yield
        except OSError as error:  # Waiting too long for the lock is an OSError too.
            raise InputError(f"Cannot write {path}: {error.strerror or 'another process holds it'}.") from None


def stored(
    symbol: str, as_of: datetime | None = None, *, feed: str | None = None, interval: str | None = None
) -> History:
    """Return a ticker's bars from the store, without fetching: as they are now, or as they were known at `as_of`."""
    bars = Store(feed_named(feed), minutes_in(interval)).read(symbol.upper())
    if not bars:
        raise InputError(f"{symbol} is not in the store. Run: sinnbot data fetch {symbol}")
    if as_of:
        bars = bars[bars.seen <= utc(as_of)]
    return bars.with_volume_in_units()


def utc(moment: datetime) -> np.datetime64:
    """Return a moment that has a zone as a UTC time without one, which is how the store keeps times."""
    return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None), "us")

"""One file per symbol, holding every version of every bar with the time it was first seen."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

import numpy as np

from data.history import CLOSE, FIELDS, TIME, VOLUME, Finding, Floats, History, Provenance, Times
from data.yahoo.listing import Listing
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import data_folder

FORMAT = 1


@dataclass(frozen=True)
class StoredBars:
    """Rows are only ever added. A revised bar is a later row with the same time."""

    symbol: str
    currency: str | None
    times: Times
    values: Floats  # FIELDS × row
    seen: Times  # UTC
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None  # a file need not have one, and gains it at its next refresh

    @classmethod
    def empty(cls, symbol: str, currency: str | None) -> "StoredBars":
        return cls(symbol, currency, np.empty(0, TIME), np.empty((len(FIELDS), 0)), np.empty(0, TIME))

    @property
    def last_day(self) -> date:
        day: date = self.times.max().item().date()
        return day

    @property
    def first_bar_seen(self) -> date:
        """The day on which the oldest bar was last written, and with it the units of all the rest were set."""
        day: date = self.seen[self.times == self.times.min()].max().item().date()
        return day

    def is_current(self, now: datetime) -> bool:
        """Whether it has the newest bar that is due."""
        return self.listing is not None and self.last_day >= self.listing.last_due(now)

    def adding(self, bars: History, now: datetime) -> "StoredBars":
        return replace(
            self,
            times=np.concatenate((self.times, bars.times)),
            values=np.concatenate((self.values, bars.values), axis=1),
            seen=np.concatenate((self.seen, np.full(len(bars), _utc(now)))),
        )

    def history(self, as_of: datetime | None = None) -> History:
        """The newest version of each bar, or the newest that was known at `as_of`."""
        known = np.arange(len(self.times)) if as_of is None else np.flatnonzero(self.seen <= _utc(as_of))
        times, newest = np.unique(self.times[known[::-1]], return_index=True)
        values = self.values.take(known[::-1][newest], axis=1)
        return History(times, values, Provenance(f"Yahoo {self.symbol}"), self.currency, self.findings)

    def with_volume_in_units(self, as_of: datetime | None = None) -> History:
        """The history for trading on. Yahoo gives a coin's volume in money, but an order's size is in coins."""
        history = self.history(as_of)
        if self.listing and self.listing.instrument == "CRYPTOCURRENCY":
            history.values[VOLUME] /= history.values[CLOSE]
        return history


def stored(symbol: str, as_of: datetime | None = None) -> History:
    """A ticker's bars from the store alone: as they are now, or as they were known at `as_of`."""
    if (bars := read(symbol.upper())) is None:
        raise InputError(f"{symbol} is not in the store. Run: sinnbot data fetch {symbol}")
    return bars.with_volume_in_units(as_of)


def listings(symbols: Iterable[str]) -> dict[str, Listing]:
    """Of those symbols for which the store has one."""
    found = {}
    for symbol in symbols:
        with suppress(InputError):  # loading the symbol reports it
            if (bars := read(symbol)) and bars.listing:
                found[symbol] = bars.listing
    return found


def path_of(symbol: str) -> Path:
    return data_folder() / "yahoo" / f"{quote(symbol, safe='')}.npz"


def read(symbol: str) -> StoredBars | None:
    """Needs no lock, because a file is only ever replaced whole."""
    path = path_of(symbol)
    if not path.exists():
        return None
    try:
        with path.open("rb") as handle, np.load(handle) as file:
            about = json.loads(file["about"].item())
            if about["format"] <= FORMAT:
                findings = tuple(Finding(kind, text, np.datetime64(at, "us")) for kind, text, at in about["findings"])
                times, seen = file["times"].astype(TIME), file["seen"].astype(TIME)
                values = file["values"].reshape(len(FIELDS), len(seen))
                listing = Listing(**about["listing"]) if about.get("listing") else None
                return StoredBars(symbol, about["currency"], times, values, seen, findings, listing)
    except Exception:  # a damaged archive can raise anything
        raise InputError(f"{path} is damaged or unreadable. Move it away to fetch {symbol} afresh.") from None
    raise InputError(f"{path} was written by a newer sinnbot (format {about['format']}). Upgrade sinnbot.")


def write(bars: StoredBars) -> None:
    """Call it under `locked`."""
    path = path_of(bars.symbol)
    findings = [(kind, message, str(time)) for kind, message, time in bars.findings]
    listing = asdict(bars.listing) if bars.listing else None
    about = json.dumps({"format": FORMAT, "currency": bars.currency, "findings": findings, "listing": listing})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, about=about, times=bars.times, values=bars.values, seen=bars.seen)


@contextmanager
def locked(symbol: str) -> Iterator[None]:
    from filelock import FileLock

    path = path_of(symbol)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), timeout=30):
            yield
    except OSError as error:  # which includes waiting too long for the lock
        raise InputError(f"Cannot write {path}: {error.strerror or 'another process holds it'}.") from None


def _utc(time: datetime) -> np.datetime64:
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "us")

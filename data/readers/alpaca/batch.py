"""Bring a list of tickers up to date from Alpaca, in as few requests as their stored bars allow."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from data.calendar import MARGIN
from data.feeds import VendorError
from data.history import FIELDS, TIME, History
from data.quality.cleaning import RawBars, clean
from data.quality.reconciler import NOISE
from data.quality.revisions import differences, revisions_of
from data.quality.timestamps import Timestamps
from data.readers.alpaca.actions import CorporateActions, events_of
from data.readers.alpaca.client import AlpacaError, their_name
from data.readers.alpaca.endpoints import MarketData
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store, StoredBars
from sinnbot_runtime.errors import InputError

FIRST_DAY = datetime(2016, 1, 1, tzinfo=UTC)  # of Alpaca's history
FIRST_INTRADAY_FETCH = timedelta(days=60)
LATE_ACTIONS = timedelta(days=30)  # how long after its day a split or dividend is still looked for

_SYMBOL = re.compile(r"[A-Z][A-Z0-9]*(\.[A-Z]+)?")
_MOST_SYMBOLS, _MOST_BARS = 500, 2_000_000  # in one question, which is held in memory until it is whole
_LATE_VOLUME = 0.1  # Trades that are reported late add up to this share to an intraday bar, which is no news.
_MINUTES_A_DAY = 16 * 60  # with the extended hours, which Alpaca always sends

Outcome = tuple[str, History | InputError]


def fetch_all(
    tickers: Iterable[str], store: Store, now: datetime, sleep: Callable[[float], object], full: bool = False
) -> Iterator[Outcome]:
    """Each ticker once, in no promised order, with its history or the reason why there is none.

    If Alpaca fails and there are stored bars, the history is those, with a "stale" finding.
    """
    wanted: dict[str, StoredBars | None] = {}
    for ticker in tickers:
        try:
            if not _SYMBOL.fullmatch(their_name(ticker)):
                raise InputError(f"{ticker} is no symbol of a US stock or ETF, which is all that Alpaca's feed has.")
            stored = store.read(ticker)
        except InputError as error:
            yield ticker, error
            continue
        if stored and stored.is_current(now) and not full:
            yield ticker, stored.delivered(stored, now)
        else:
            wanted[ticker] = stored
    if wanted:
        with closing(MarketData(store.feed.tape, now, sleep)) as market:
            yield from _Refresh(market, store, wanted, now.astimezone(UTC), full).outcomes()


@dataclass
class _Refresh:
    market: MarketData
    store: Store
    before: dict[str, StoredBars | None]
    now: datetime
    full: bool

    def __post_init__(self) -> None:
        self.listing = Listing("EQUITY", "America/New_York", "XNYS", None, self.store.feed.delay)
        self.grid = self.listing.grid(self.store.minutes) if self.store.minutes else None
        # Alpaca's bars follow the clock and not the open, so the grid's are merged from ones that fit both.
        self.minutes = math.gcd(self.grid.minutes, 30) if self.grid else _MINUTES_A_DAY
        self.timeframe = f"{self.minutes}Min" if self.grid else "1Day"
        if self.grid:
            self.end = self.grid.end(self.grid.last_final(self.now)) - timedelta(seconds=1)
        else:
            self.end = self.listing.calendar.close(self.listing.last_due(self.now)) + MARGIN - timedelta(minutes=1)

    def outcomes(self) -> Iterator[Outcome]:
        """A failure would hit every question, so after one no more are put."""
        failure = None
        for tickers, start in self._questions():
            if failure is None:
                try:
                    answers = self._ask(tickers, start)
                except AlpacaError as error:
                    failure = error
                else:
                    yield from ((ticker, self._outcome(ticker, *answers[ticker])) for ticker in tickers)
                    continue
            for ticker in tickers:
                reason = f"Could not fetch {ticker}: {str(failure).rstrip('.')}.{self._advice(failure)}"
                yield ticker, self._failed(ticker, VendorError(reason, failure.may_pass))

    def _questions(self) -> Iterator[tuple[list[str], datetime]]:
        """Tickers that are about equally far behind share one, so that a dead one does not drag the rest back."""
        starts = {ticker: self._start(stored) for ticker, stored in self.before.items()}
        bar = self.grid.length if self.grid else timedelta(days=1)
        groups: dict[int, list[str]] = {}
        for ticker, start in starts.items():
            groups.setdefault(((self.end - start) // bar).bit_length() // 2, []).append(ticker)
        for _, tickers in sorted(groups.items()):
            start = min(starts[ticker] for ticker in tickers)
            bars = ((self.end - start).days + 1) * _MINUTES_A_DAY // self.minutes
            size = min(max(_MOST_BARS // bars, 1), _MOST_SYMBOLS)
            yield from ((tickers[i : i + size], start) for i in range(0, len(tickers), size))

    def _start(self, stored: StoredBars | None) -> datetime:
        if stored and not self.full:
            return min(stored.start_of_overlap.replace(tzinfo=UTC), self.end)
        if self.grid and not self.full:
            calendar = self.grid.calendar
            return calendar.open(calendar.next_session((self.now - FIRST_INTRADAY_FETCH).date()))
        return FIRST_DAY

    def _ask(self, tickers: list[str], start: datetime) -> dict[str, tuple[History | None, CorporateActions]]:
        """Bars and events come together or not at all: a split's bar without its split would be a crash."""
        names, held = {}, {}
        for ticker in tickers:
            stored = self.before[ticker]
            name = names[ticker] = (stored.renamed_to if stored else None) or their_name(ticker)
            held[name] = stored.seen.min().item().date() if stored else self.now.date()
        events = events_of(self.market, held, (start - LATE_ACTIONS).date(), self.end)
        bars = self.market.bars({each.name: None for each in events.values()}, self.timeframe, start, self.end)
        return {ticker: (bars.get(events[name].name), events[name]) for ticker, name in names.items()}

    def _outcome(self, ticker: str, raw: History | None, events: CorporateActions) -> History | InputError:
        try:
            fresh = self._finished(ticker, raw) if raw else History.of([], [])
            if not len(fresh) and self.before[ticker] is None:
                raise VendorError(f"Could not fetch {ticker}: Alpaca has no bars for it, nor is it a file or folder.")
            return self._stored(ticker, fresh, events).delivered(self.before[ticker], self.now)
        except InputError as error:
            return self._failed(ticker, error)

    def _failed(self, ticker: str, error: InputError) -> History | InputError:
        before = self.before[ticker]
        return before.delivered(before, self.now, str(error)) if before else error

    def _finished(self, ticker: str, raw: History) -> History:
        raw = raw[raw.times <= np.datetime64(self.end.replace(tzinfo=None))]
        # A daily bar is stamped with midnight in New York, which has the same date in UTC.
        times = raw.times if self.grid else raw.times.astype("datetime64[D]").astype(TIME)
        columns = dict(zip(FIELDS, raw.values, strict=True))
        table = RawBars(f"Alpaca {ticker}", Timestamps(times), columns, {}, intraday=self.grid is not None)
        history = clean(table, "as-traded")
        return self.grid.merged(history) if self.grid else history

    def _stored(self, ticker: str, fresh: History, events: CorporateActions) -> StoredBars:
        """Prices as traded never change with a split, so the newest version of a bar simply stands."""
        with self.store.locked(ticker):
            stored = self.store.read(ticker) or self.store.empty(ticker, "USD")  # another process may have been quicker
            seen = stored.history()
            merged = events.applied(stored.adding(fresh, self.now).history())
            changed = differences(seen, merged, _LATE_VOLUME if self.grid else NOISE)
            revisions = revisions_of(seen, changed[np.isin(changed.times, seen.times)])
            renamed_to = None if events.name == their_name(ticker) else events.name
            updated = replace(stored.adding(changed, self.now), listing=self.listing, renamed_to=renamed_to)
            updated = updated.noting([*fresh.findings, *events.findings], list(map(str, revisions)))
            if len(changed) or updated.findings != stored.findings:
                self.store.write(updated)
        return updated

    def _advice(self, failure: AlpacaError) -> str:
        if "subscription" in str(failure) and not self.store.feed.delay:
            return " The free plan has --feed alpaca, which is 15 minutes late, and --feed alpaca-iex."
        return ""

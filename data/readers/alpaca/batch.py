"""Bring a list of tickers up to date from Alpaca, in as few requests as their stored bars allow."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from data.calendar import MARGIN, ONE_DAY
from data.feeds import VendorError
from data.history import TIME, History
from data.quality.reconciler import NOISE
from data.quality.revisions import differences, revisions_of
from data.readers.alpaca.actions import CorporateActions, actions_of
from data.readers.alpaca.client import AlpacaError, their_name
from data.readers.alpaca.endpoints import MarketData
from data.readers.vendors.batch import Outcomes, VendorBatch, cleaned
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store, StoredBars, utc
from sinnbot_runtime.errors import InputError

FIRST_DAY = datetime(2016, 1, 1, tzinfo=UTC)  # Alpaca's history starts here.
FIRST_INTRADAY_FETCH = timedelta(days=60)
LATE_ACTIONS = timedelta(days=30)  # A split or dividend is still looked for this long after its day.

_SYMBOL = re.compile(r"[A-Z][A-Z0-9]*(\.[A-Z]+)?")
_MOST_SYMBOLS = 500  # One query asks for at most this many symbols.
_MOST_BARS = 2_000_000  # One query asks for at most this many bars, because all of its pages are held in memory.
_LATE_VOLUME = 0.1  # Trades that are reported late add up to this share to an intraday bar, which is no revision.
_MINUTES_A_DAY = 16 * 60  # This includes the extended hours, which Alpaca always sends.


def fetch_all(
    tickers: Iterable[str], store: Store, now: datetime, sleep: Callable[[float], object], full: bool = False
) -> Outcomes:
    """Refresh the tickers' stored bars from Alpaca, and yield each ticker with its history or its error.

    If Alpaca fails and there are stored bars, the history is the stored bars, with a "stale" finding.
    `full` fetches all of history again.
    """
    batch = _AlpacaBatch(store, now.astimezone(UTC), full)
    for ticker in tickers:
        if _SYMBOL.fullmatch(their_name(ticker)):
            yield from batch.serve_current([ticker])
        else:
            yield (
                ticker,
                InputError(f"{ticker} is no symbol of a US stock or ETF, which is all that Alpaca's feed has."),
            )
    if batch.behind:
        with closing(MarketData(store.feed.tape, now, sleep)) as market:
            yield from batch.fetch(market)


@dataclass
class _AlpacaBatch(VendorBatch):
    """One refresh of a list of tickers from Alpaca, which takes many symbols in one query."""

    def __post_init__(self) -> None:
        """Work out the length of the bars to ask Alpaca for, and the `end` of the newest bar that is final."""
        self.listing = Listing("EQUITY", "America/New_York", "XNYS", None, self.store.feed.delay)
        self.grid = self.listing.grid(self.store.minutes) if self.store.minutes else None
        if self.grid:
            # Alpaca's bars follow the clock and not the open, so the grid's bars are merged from ones that fit both.
            self.minutes = math.gcd(self.grid.minutes, 30)
            self.end = self.grid.end(self.grid.last_final(self.now)) - timedelta(seconds=1)
        else:
            self.minutes = _MINUTES_A_DAY
            self.end = self.listing.calendar.close(self.listing.last_due(self.now)) + MARGIN - timedelta(minutes=1)

    def fetch(self, market: MarketData) -> Outcomes:
        """Refresh the tickers that are behind. A failure would hit every query, so none is made after one."""
        try:
            for tickers, start in self._queries():
                yield from self._fetch_together(market, tickers, start)
        except AlpacaError as error:
            reason = f"{str(error).rstrip('.')}."
            if "subscription" in reason and not self.store.feed.delay:
                reason += " The free plan has --feed alpaca, which is 15 minutes late, and --feed alpaca-iex."
            for ticker in self.behind:
                yield ticker, self.fall_back(ticker, VendorError(f"Could not fetch {ticker}: {reason}", error.may_pass))

    def _queries(self) -> Iterator[tuple[list[str], datetime]]:
        """Yield the tickers and the start of each query.

        Only tickers that are about equally far behind share a query, so that a delisted one does not make the others
        ask for years of bars.
        """
        starts = {ticker: self._start(stored) for ticker, stored in self.behind.items()}
        bar = self.grid.length if self.grid else ONE_DAY
        groups = defaultdict(list)
        for ticker, start in starts.items():
            bars_behind = (self.end - start) // bar
            groups[bars_behind.bit_length() // 2].append(ticker)
        for _, tickers in sorted(groups.items()):
            start = min(starts[ticker] for ticker in tickers)
            bars = ((self.end - start).days + 1) * _MINUTES_A_DAY // self.minutes
            size = min(max(_MOST_BARS // bars, 1), _MOST_SYMBOLS)
            for first in range(0, len(tickers), size):
                yield tickers[first : first + size], start

    def _start(self, stored: StoredBars | None) -> datetime:
        """Return the time from which bars are asked for, for a ticker that has these bars stored."""
        if stored and not self.full:
            return min(stored.start_of_overlap.replace(tzinfo=UTC), self.end)
        if self.grid and not self.full:
            calendar = self.grid.calendar
            return calendar.open(calendar.next_session((self.now - FIRST_INTRADAY_FETCH).date()))
        return FIRST_DAY

    def _fetch_together(self, market: MarketData, tickers: list[str], start: datetime) -> Outcomes:
        """Refresh some tickers with one query for their actions and one for their bars, and take them off `behind`.

        Nothing is stored unless both queries succeed, because a split's bar without its split would look like a crash.
        """
        names = {}
        known_since = {}
        for ticker in tickers:
            stored = self.behind[ticker]
            name = names[ticker] = (stored and stored.renamed_to) or their_name(ticker)
            known_since[name] = (stored.seen.min().item() if stored else self.now).date()
        actions = actions_of(market, known_since, (start - LATE_ACTIONS).date(), self.end)
        timeframe = f"{self.minutes}Min" if self.grid else "1Day"
        bars = market.bars({each.name: None for each in actions.values()}, timeframe, start, self.end)
        for ticker, name in names.items():
            try:
                yield ticker, self._store_bars(ticker, bars[actions[name].name], actions[name])
            except InputError as error:
                yield ticker, self.fall_back(ticker, error)
            del self.behind[ticker]

    def _store_bars(self, ticker: str, raw: History, actions: CorporateActions) -> History:
        """Check a ticker's fetched bars, add them and its actions to the store, and return its whole history."""
        raw = raw[raw.times <= utc(self.end)]
        if not self.grid:  # A daily bar is stamped with midnight in New York, which has the same date in UTC.
            raw = History(raw.times.astype("datetime64[D]").astype(TIME), raw.values)
        fresh = cleaned(f"Alpaca {ticker}", raw, self.grid)
        if not fresh and not self.behind[ticker]:
            raise VendorError(f"Could not fetch {ticker}: Alpaca has no bars for it, nor is it a file or folder.")

        def merge(stored: StoredBars) -> StoredBars:
            """Add the bars that are new or changed. No split rescales as-traded prices, so Alpaca's version stands."""
            seen = stored.history()
            merged = actions.booked_on(stored.adding(fresh, self.now).history())
            changed = differences(seen, merged, _LATE_VOLUME if self.grid else NOISE)
            revisions = revisions_of(seen, changed[np.isin(changed.times, seen.times)])
            renamed_to = None if actions.name == their_name(ticker) else actions.name
            stored = replace(stored.adding(changed, self.now), listing=self.listing, renamed_to=renamed_to)
            return stored.noting([*fresh.findings, *actions.findings], list(map(str, revisions)))

        return self.update(ticker, "USD", merge)

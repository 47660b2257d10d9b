"""Bring a list of tickers up to date from Alpaca, in as few requests as their stored bars allow."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from data.calendar import MARGIN, ONE_DAY
from data.feeds import VendorError
from data.history import TIME, History
from data.quality.reconciler import NOISE
from data.readers.alpaca.actions import CorporateActions, fetch_actions
from data.readers.alpaca.client import AlpacaError, their_name
from data.readers.alpaca.endpoints import MarketData
from data.readers.vendors.batch import Outcomes, VendorBatch, cleaned
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import StoredBars, utc
from sinnbot_runtime.errors import InputError

FIRST_DAY = datetime(2016, 1, 1, tzinfo=UTC)  # Alpaca's history starts here.
FIRST_INTRADAY_FETCH = timedelta(days=60)
LATE_ACTIONS = timedelta(days=30)  # A split or dividend is still looked for this long after its day.

_SYMBOL = re.compile(r"[A-Z][A-Z0-9]*(\.[A-Z]+)?")
_MOST_SYMBOLS = 500  # One query asks for at most this many symbols.
_MOST_BARS = 2_000_000  # One query asks for about this many bars at most, because all of its pages are held in memory.
_LATE_VOLUME = 0.1  # Trades that are reported late add up to this share to an intraday bar, which is no revision.


@dataclass
class AlpacaBatch(VendorBatch):
    """One refresh of a list of tickers from Alpaca, which takes many symbols in one query."""

    def __post_init__(self) -> None:
        """Work out which bars to ask Alpaca for, and the `end` of the query, which includes the newest final bar."""
        self.listing = Listing("EQUITY", "America/New_York", "XNYS", None, self.store.feed.delay)
        self.grid = self.listing.grid(self.store.minutes) if self.store.minutes else None
        if self.grid:
            # Alpaca's bars follow the clock and not the open, so the grid's bars are merged from ones that fit both.
            minutes = math.gcd(self.grid.minutes, 30)
            self.timeframe = f"{minutes}Min"
            self.bar_length = timedelta(minutes=minutes)
            self.end = self.grid.end(self.grid.last_final(self.now)) - timedelta(seconds=1)
        else:
            self.timeframe = "1Day"
            self.bar_length = ONE_DAY
            self.end = self.listing.calendar.close(self.listing.last_due(self.now)) + MARGIN - timedelta(minutes=1)

    def fetch_all(self, tickers: Iterable[str]) -> Outcomes:
        """Refresh the tickers' stored bars from Alpaca, and yield each ticker with its history or its error.

        A failure of one query would hit the other queries too, so none is made after a failure.
        """
        for ticker in tickers:
            if _SYMBOL.fullmatch(their_name(ticker)):
                yield from self.serve_current([ticker])
            else:
                message = f"{ticker} is not the symbol of a US stock or ETF, and Alpaca's feed has only those."
                yield ticker, InputError(message)
        if not self.behind:
            return
        try:
            with closing(MarketData(self.store.feed.tape, self.now, self.sleep)) as market:
                for group, start in self._queries():
                    yield from self._fetch_together(market, group, start)
        except AlpacaError as error:
            reason = str(error).rstrip(".") + "."
            if "subscription" in reason and not self.store.feed.delay:
                reason += " The free plan has --feed alpaca, which is 15 minutes late, and --feed alpaca-iex."
            for ticker in self.behind:
                yield ticker, self.fall_back(ticker, VendorError(f"Could not fetch {ticker}: {reason}", error.may_pass))

    def _queries(self) -> Iterator[tuple[list[str], datetime]]:
        """Yield the tickers and the start of each query.

        Only tickers that are about equally far behind share a query, so that a delisted one does not make the others
        ask for years of bars.
        """
        groups = defaultdict(list)
        for ticker in self.behind:
            bars_behind = (self.end - self._start(ticker)) // self.bar_length
            groups[bars_behind.bit_length() // 2].append(ticker)  # The tickers of a group differ by a factor under 4.
        for scale, tickers in sorted(groups.items()):
            start = min(map(self._start, tickers))
            size = min(_MOST_BARS // 4**scale + 1, _MOST_SYMBOLS)
            for first in range(0, len(tickers), size):
                yield tickers[first : first + size], start

    def _start(self, ticker: str) -> datetime:
        """Return the time from which a ticker's bars are asked for. It overlaps the stored bars, if there are any."""
        if self.full:
            return FIRST_DAY
        if stored := self.behind[ticker]:
            return min(stored.start_of_overlap.replace(tzinfo=UTC), self.end)
        if self.grid:
            calendar = self.grid.calendar
            return calendar.open(calendar.next_session((self.now - FIRST_INTRADAY_FETCH).date()))
        return FIRST_DAY

    def _fetch_together(self, market: MarketData, tickers: list[str], start: datetime) -> Outcomes:
        """Refresh some tickers with one query for their actions and one for their bars, and take them off `behind`.

        Nothing is stored unless both queries succeed, because a split's bar without its split would look like a crash.
        """
        since = (start - LATE_ACTIONS).date()
        actions = {}
        for ticker in tickers:
            stored = self.behind[ticker]
            first_fetched = stored.seen.min().item() if stored else self.now
            actions[ticker] = CorporateActions(stored.renamed_to or their_name(ticker), first_fetched.date(), since)
        fetch_actions(market, actions.values(), since, self.end)
        bars = market.bars(sorted({each.name for each in actions.values()}), self.timeframe, start, self.end)
        for ticker, its_actions in actions.items():
            try:
                if fault := market.faults.get(its_actions.name):
                    raise VendorError(f"Could not fetch {ticker}: {fault.rstrip('.')}.")
                yield ticker, self._store_bars(ticker, bars[its_actions.name], its_actions)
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
            """Return the stored bars with the fetched bars and actions in them. Alpaca's version of a bar stands."""
            merged = actions.booked_on(stored.adding(fresh, self.now).history())
            merged = replace(merged, findings=(*fresh.findings, *actions.findings))
            renamed_to = None if actions.name == their_name(ticker) else actions.name
            stored = replace(stored, currency="USD", listing=self.listing, renamed_to=renamed_to)
            return stored.overruled_by(merged, self.now, _LATE_VOLUME if self.grid else NOISE)

        return self.update(ticker, merge)

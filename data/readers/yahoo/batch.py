"""Bring a list of tickers up to date from Yahoo, which takes one request for each ticker that lacks a bar."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from data.feeds import is_temporary
from data.readers.vendors.batch import Outcomes, VendorBatch
from data.readers.vendors.store import Store, StoredBars
from data.readers.yahoo import attempts
from data.readers.yahoo.attempts import Attempt
from data.readers.yahoo.client import YahooClient
from data.readers.yahoo.refresh import refresh
from sinnbot_runtime.errors import InputError

_DORMANT = timedelta(days=7)  # A ticker with no bar for this long is delisted or halted, and not just late.


@dataclass
class YahooBatch(VendorBatch):
    """One refresh of a list of tickers from Yahoo."""

    session: Any  # The HTTP session for yfinance, or None for its own.

    def fetch_all(self, tickers: Iterable[str]) -> Outcomes:
        """Refresh the tickers' stored bars from Yahoo, and yield each ticker with its history or its error."""
        yield from self.serve_current(tickers)
        if not self.behind:
            return
        past = attempts.read(self.store.minutes)

        def longest_waiting_first(stored: StoredBars) -> tuple[float, date]:
            """Return a ticker's place in the queue, so that Yahoo's quota does not always cut off the same tickers."""
            return past[stored.symbol].at, stored.last_day if stored else date.min

        client = YahooClient(self.session, self.sleep)
        made = {}
        try:
            for stored in sorted(self.behind.values(), key=longest_waiting_first):
                ticker = stored.symbol
                if not self.full and _is_dormant(stored, self.now) and _has_answer(stored, past[ticker], self.now):
                    yield ticker, self.history(stored, past[ticker].error)
                    continue
                try:
                    yield ticker, refresh(stored, self, client)
                    made[ticker] = Attempt(self.now.timestamp(), answered=True)
                except InputError as error:
                    if not client.halted_by:  # A ticker that was cut off keeps its place in the queue.
                        made[ticker] = Attempt(self.now.timestamp(), not is_temporary(error), str(error))
                    yield ticker, self.fall_back(ticker, error)
        finally:
            attempts.add(made, self.store.minutes)


def unanswered(tickers: Iterable[str], store: Store, now: datetime) -> list[str]:
    """Return the tickers that lack a bar only because Yahoo was limiting requests, failing or out of reach."""
    past = attempts.read(store.minutes)
    return [
        stored.symbol
        for stored in store.read_each(tickers)
        if not (stored.is_current(now) or _has_answer(stored, past[stored.symbol], now))
    ]


def _is_dormant(stored: StoredBars, now: datetime) -> bool:
    """Whether a ticker has had no bar for so long that one request in each trading day is enough."""
    return stored.listing is not None and stored.listing.last_due(now) - stored.last_day > _DORMANT


def _has_answer(stored: StoredBars, attempt: Attempt, now: datetime) -> bool:
    """Whether Yahoo has answered a request for the ticker since the ticker's newest bar became due."""
    if listing := stored.listing:
        return attempt.answered and attempt.at >= listing.due_at(listing.last_due(now)).timestamp()
    return attempt.answered

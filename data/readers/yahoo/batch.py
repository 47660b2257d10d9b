"""Bring a list of tickers up to date from Yahoo, which takes one request for each ticker that lacks a bar."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from data.feeds import VendorError
from data.readers.vendors.batch import Outcomes, VendorBatch
from data.readers.vendors.store import Store, StoredBars
from data.readers.yahoo import attempts
from data.readers.yahoo.attempts import NEVER, Attempt
from data.readers.yahoo.client import YahooClient
from data.readers.yahoo.refresh import refresh
from sinnbot_runtime.errors import InputError

_DORMANT = timedelta(days=7)  # A ticker with no bar for this long is delisted or halted, and not just late.


def fetch_all(
    tickers: Iterable[str],
    store: Store,
    now: datetime,
    session: Any,
    sleep: Callable[[float], object],
    full: bool = False,
) -> Outcomes:
    """Refresh the tickers' stored bars from Yahoo, and yield each ticker with its history or its error.

    If Yahoo fails and there are stored bars, the history is the stored bars, with a "stale" finding.
    `session` is the HTTP session for yfinance, and `full` fetches all of history again.
    """
    batch = VendorBatch(store, now, full)
    yield from batch.serve_current(tickers)
    if not batch.behind:
        return
    past = attempts.read(store.minutes)

    def turn(ticker: str) -> tuple[float, int]:
        """Sort first the tickers that have waited longest, so that Yahoo's quota does not always cut off the same."""
        stored = batch.behind[ticker]
        return past.get(ticker, NEVER).at, stored.last_day.toordinal() if stored else 0

    client = YahooClient(session, sleep)
    made = {}
    try:
        for ticker in sorted(batch.behind, key=turn):
            stored = batch.behind[ticker]
            attempt = past.get(ticker, NEVER)
            if stored and not full and _is_dormant(stored, now) and _has_answer(stored, attempt, now):
                yield ticker, batch.history(stored, stored, attempt.error)
                continue
            try:
                history = refresh(ticker, batch, client)
                made[ticker] = Attempt(now.timestamp(), answered=True)
                yield ticker, history
            except InputError as error:
                if not client.halted_by:  # A ticker that was cut off keeps its turn.
                    may_pass = isinstance(error, VendorError) and error.may_pass
                    made[ticker] = Attempt(now.timestamp(), not may_pass, str(error))
                yield ticker, batch.fall_back(ticker, error)
    finally:
        attempts.add(made, store.minutes)


def unanswered(tickers: Iterable[str], store: Store, now: datetime) -> list[str]:
    """Return the tickers that lack a bar only because Yahoo was limiting requests, failing or out of reach."""
    past = attempts.read(store.minutes)
    return [
        ticker
        for ticker, stored in store.read_each(tickers)
        if not (stored and stored.is_current(now)) and not _has_answer(stored, past.get(ticker, NEVER), now)
    ]


def _is_dormant(stored: StoredBars, now: datetime) -> bool:
    """Whether a ticker has had no bar for so long that one request in each trading day is enough."""
    return stored.listing is not None and stored.listing.last_due(now) - stored.last_day > _DORMANT


def _has_answer(stored: StoredBars | None, attempt: Attempt, now: datetime) -> bool:
    """Whether Yahoo has answered a request for the ticker since the ticker's newest bar became due."""
    if stored and (listing := stored.listing):
        return attempt.answered and attempt.at >= listing.due_at(listing.last_due(now)).timestamp()
    return attempt.answered

"""Bring a list of tickers up to date, asking Yahoo only for those that lack a bar."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from data.history import History
from data.readers.vendors.store import Store, StoredBars
from data.readers.yahoo import attempts
from data.readers.yahoo.attempts import NEVER, Attempt
from data.readers.yahoo.client import YahooClient, YahooError
from data.readers.yahoo.refresh import refresh
from sinnbot_runtime.errors import InputError

_DORMANT = timedelta(days=7)  # a ticker with no bar for this long is delisted or halted, not late


def fetch_all(
    tickers: Collection[str],
    store: Store,
    now: datetime,
    session: Any,
    sleep: Callable[[float], object],
    full: bool = False,
) -> Iterator[tuple[str, History | InputError]]:
    """Each ticker once, in no promised order, with its history or the reason why there is none.

    If Yahoo fails and there are stored bars, the history is those, with a "stale" finding.
    """
    if not tickers:
        return
    past = attempts.read(store.minutes)
    wanted: dict[str, StoredBars | None] = {}
    for ticker in tickers:
        try:
            stored = store.read(ticker)
        except InputError as error:
            yield ticker, error
            continue
        attempt = past.get(ticker, NEVER)
        if stored is None or full:
            wanted[ticker] = stored
        elif stored.is_current(now):
            yield ticker, stored.delivered(stored, now)
        elif _is_dormant(stored, now) and _has_answer(stored, attempt, now):
            yield ticker, stored.delivered(stored, now, attempt.error)
        else:
            wanted[ticker] = stored

    def turn(ticker: str) -> tuple[float, int]:
        """Those that have waited longest go first, so that a quota falls on each in turn."""
        stored = wanted[ticker]
        return past.get(ticker, NEVER).at, stored.last_day.toordinal() if stored else 0

    in_turn = {ticker: wanted[ticker] for ticker in sorted(wanted, key=turn)}
    yield from _ask(in_turn, store, YahooClient(session, sleep), now, full)


def unanswered(tickers: Iterable[str], store: Store, now: datetime) -> list[str]:
    """The tickers that lack a bar only because Yahoo was limiting requests, or was out of order or out of reach."""
    past, found = attempts.read(store.minutes), []
    for ticker in tickers:
        try:
            stored = store.read(ticker)
        except InputError:
            continue  # which is no failure of Yahoo's
        is_current = stored is not None and stored.is_current(now)
        if not is_current and not _has_answer(stored, past.get(ticker, NEVER), now):
            found.append(ticker)
    return found


def _ask(
    wanted: dict[str, StoredBars | None], store: Store, client: YahooClient, now: datetime, full: bool
) -> Iterator[tuple[str, History | InputError]]:
    made: dict[str, Attempt] = {}
    try:
        for ticker, before in wanted.items():
            outcome: History | InputError
            try:
                outcome = refresh(ticker, before, store, client, now, full).delivered(before, now)
                made[ticker] = Attempt(now.timestamp(), answered=True)
            except InputError as error:
                outcome = before.delivered(before, now, str(error)) if before else error
                if not client.has_halted:  # a ticker that was cut off keeps its turn
                    may_pass = isinstance(error, YahooError) and error.may_pass
                    made[ticker] = Attempt(now.timestamp(), not may_pass, str(error))
            yield ticker, outcome
    finally:
        attempts.add(made, store.minutes)


def _is_dormant(stored: StoredBars, now: datetime) -> bool:
    return stored.listing is not None and stored.listing.last_due(now) - stored.last_day > _DORMANT


def _has_answer(stored: StoredBars | None, attempt: Attempt, now: datetime) -> bool:
    """Whether Yahoo has said what it has of the ticker since its newest bar became due."""
    if stored is None or stored.listing is None:
        return attempt.answered
    return attempt.answered and attempt.at >= stored.listing.due_at(stored.listing.last_due(now)).timestamp()

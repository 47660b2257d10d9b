"""Bring a list of tickers up to date, asking Yahoo only for those that lack a bar."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from data.history import Finding, History, label
from data.yahoo import attempts, store
from data.yahoo.attempts import NEVER, Attempt
from data.yahoo.client import Client, YahooError
from data.yahoo.refresh import refresh
from data.yahoo.store import StoredBars
from sinnbot_runtime.errors import InputError

_LONG_WEEKEND = 4  # days
_DORMANT = timedelta(days=7)  # a ticker with no bar for this long is delisted or halted, not late


def fetch_all(
    tickers: Iterable[str], now: datetime, session: Any, sleep: Callable[[float], object], full: bool = False
) -> Iterator[tuple[str, History | InputError]]:
    """Each ticker once, in no promised order, with its history or the reason why there is none.

    If Yahoo fails and there are stored bars, the history is those, with a "stale" finding.
    """
    past = attempts.read()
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
            yield ticker, _history(stored, stored, now)
        elif _is_dormant(stored, now) and _has_answer(stored, attempt, now):
            yield ticker, _history(stored, stored, now, attempt.error)
        else:
            wanted[ticker] = stored

    def turn(ticker: str) -> tuple[float, int]:
        """Those that have waited longest go first, so that a quota falls on each in turn."""
        stored = wanted[ticker]
        return past.get(ticker, NEVER).at, stored.last_day.toordinal() if stored else 0

    yield from _ask({ticker: wanted[ticker] for ticker in sorted(wanted, key=turn)}, Client(session, sleep), now, full)


def unanswered(tickers: Iterable[str], now: datetime) -> list[str]:
    """The tickers that lack a bar only because Yahoo was limiting requests, or was out of order or out of reach."""
    past, found = attempts.read(), []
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
    wanted: dict[str, StoredBars | None], client: Client, now: datetime, full: bool
) -> Iterator[tuple[str, History | InputError]]:
    made: dict[str, Attempt] = {}
    try:
        for ticker, before in wanted.items():
            outcome: History | InputError
            try:
                outcome = _history(refresh(ticker, before, client, now, full), before, now)
                made[ticker] = Attempt(now.timestamp(), answered=True)
            except InputError as error:
                outcome = _history(before, before, now, str(error)) if before else error
                if not client.has_halted:  # a ticker that was cut off keeps its turn
                    may_pass = isinstance(error, YahooError) and error.may_pass
                    made[ticker] = Attempt(now.timestamp(), not may_pass, str(error))
            yield ticker, outcome
    finally:
        attempts.add(made)


def _is_dormant(stored: StoredBars, now: datetime) -> bool:
    return stored.listing is not None and stored.listing.last_due(now) - stored.last_day > _DORMANT


def _has_answer(stored: StoredBars | None, attempt: Attempt, now: datetime) -> bool:
    """Whether Yahoo has said what it has of the ticker since its newest bar became due."""
    if stored is None or stored.listing is None:
        return attempt.answered
    return attempt.answered and attempt.at >= stored.listing.due_at(stored.listing.last_due(now)).timestamp()


def _history(stored: StoredBars, before: StoredBars | None, now: datetime, error: str = "") -> History:
    # A revision is news once. It stays on record in the store.
    known = before.findings if before else ()
    findings = [each for each in stored.findings if each.kind != "revised" or each not in known]
    history, age = stored.with_volume_in_units(), (now.date() - stored.last_day).days
    if error or (age > _LONG_WEEKEND and not stored.is_current(now)):
        days = "1 day" if age == 1 else f"{age} days"
        cause = f"{error} Using the stored bars. " if error else ""
        message = f"{cause}The newest bar of {stored.symbol}, {label(history.times[-1])}, is {days} old."
        findings.append(Finding("stale", message, history.times[-1]))
    return replace(history, findings=tuple(findings))

"""Bring a list of tickers up to date."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from data.history import History
from data.yahoo.client import Client
from data.yahoo.refresh import refresh
from sinnbot_runtime.errors import InputError


def fetch_all(
    tickers: Iterable[str], now: datetime, session: Any, sleep: Callable[[float], object], full: bool = False
) -> Iterator[tuple[str, History | InputError]]:
    """Each ticker once, in no promised order, with its history or the reason why there is none."""
    client = Client(session, sleep)
    for ticker in tickers:
        try:
            yield ticker, refresh(ticker, client, now, full)
        except InputError as error:
            yield ticker, error

"""Query Alpaca's market data for bars and corporate actions, for many symbols at once and over all pages."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from data.history import FIELDS, TIME, History
from data.readers.alpaca.client import DATA_HOST, DATA_URL, AlpacaClient, AlpacaError

_PAUSES = (1, 4)  # These are the seconds before each retry. Retrying is safe, because these requests change nothing.
_BARS_A_PAGE = 10_000  # Alpaca allows no larger pages than these.
_ACTIONS_A_PAGE = 1000

Action = dict[str, Any]
"""A corporate action as Alpaca sends it, with its kind, such as `forward_splits`, added under "kind"."""


@dataclass
class MarketData:
    """One batch of requests to Alpaca's market data."""

    tape: str  # Alpaca's name for the exchanges whose trades make the bars.
    began: datetime
    sleep: Callable[[float], object]

    def __post_init__(self) -> None:
        self._started = time.monotonic()
        self._slept = 0.0
        url = os.environ.get(DATA_URL, "").strip() or DATA_HOST
        refusal = f"{DATA_URL} must be {DATA_HOST} or on this machine, because the keys go there."
        self._client = AlpacaClient(url, DATA_HOST, refusal, self._now, self._pause)
        self.close = self._client.close

    def bars(self, names: Iterable[str], timeframe: str, start: datetime, end: datetime) -> dict[str, History]:
        """Fetch the symbols' as-traded bars from `start` to `end`, both included. The bars are not checked.

        A symbol for which Alpaca has no bars gets an empty history.
        """
        query = {
            "symbols": ",".join(names),
            "timeframe": timeframe,
            "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "end": f"{end:%Y-%m-%dT%H:%M:%SZ}",
            "adjustment": "raw",
            "feed": self.tape,
            "limit": _BARS_A_PAGE,
        }
        bars: dict[str, History] = defaultdict(lambda: History.of([], []))
        with well_formed():
            for page in self._pages("v2", "stocks/bars", query):
                for name, rows in (page["bars"] or {}).items():
                    times = np.array([row["t"].removesuffix("Z") for row in rows], TIME)
                    values = np.array([(row["o"], row["h"], row["l"], row["c"], row["v"], 0, 1) for row in rows], float)
                    bars[name] = bars[name].extended(History(times, values.reshape(-1, len(FIELDS)).T))
        return bars

    def actions(self, names: Iterable[str], start: date, end: date) -> Iterator[Action]:
        """Yield the symbols' corporate actions that Alpaca processes between the two dates."""
        query = {"symbols": ",".join(names), "start": str(start), "end": str(end), "limit": _ACTIONS_A_PAGE}
        for page in self._pages("v1", "corporate-actions", query):
            for kind, actions in page["corporate_actions"].items():
                for action in actions:
                    yield action | {"kind": kind}

    def _pages(self, version: str, path: str, query: dict[str, Any]) -> Iterator[Any]:
        """Yield each page of a query's reply. A short page need not be the last, so only the token tells."""
        tokens = [None]
        while True:
            page = self._get(version, path, query | {"page_token": tokens[-1]})
            yield page
            if not (token := page["next_page_token"]):
                return
            if token in tokens:
                raise AlpacaError("Alpaca's pages go round in a circle.", may_pass=True)
            tokens.append(token)

    def _get(self, version: str, path: str, query: dict[str, Any]) -> Any:
        """Fetch one page. A failure that may pass is retried, unless the batch has already slept for a minute."""
        pauses = list(_PAUSES)
        while True:
            try:
                return self._client.call("GET", path, version=version, params=query)
            except AlpacaError as error:
                if not error.may_pass or not pauses or self._slept > 60:
                    raise
            self._pause(pauses.pop(0))

    def _pause(self, seconds: float) -> None:
        """Sleep, and count the seconds for `_now` and for the limit on retries."""
        self._slept += seconds
        self.sleep(seconds)

    def _now(self) -> datetime:
        """Return the time by which requests are paced. Pauses count even if `sleep` only simulates them."""
        return self.began + timedelta(seconds=max(time.monotonic() - self._started, self._slept))


@contextmanager
def well_formed() -> Iterator[None]:
    """Turn the errors that come from reading a reply of an unexpected shape into an AlpacaError."""
    try:
        yield
    except AlpacaError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise AlpacaError(f"Alpaca's reply is not in the usual form ({type(error).__name__}: {error}).") from None

"""Query Alpaca's market data for bars and corporate actions, for many symbols at once and over all pages."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from data.feeds import Sleep
from data.history import History
from data.readers.alpaca.client import DATA_HOST, DATA_URL, AlpacaClient, AlpacaError

_PAUSES = (1, 4)  # These are the seconds before each retry. Retrying is safe, because these requests change nothing.
_BARS_A_PAGE = 10_000  # Alpaca allows no larger pages than these.
_ACTIONS_A_PAGE = 1000
_KEYS = {"open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}  # These are the keys of Alpaca's bars.

Action = dict[str, Any]
"""A corporate action as Alpaca sends it, with two keys added.

"kind" is Alpaca's word for it, such as `forward_splits`. "day" is the date on which it takes effect.
"""


@dataclass
class MarketData:
    """One batch of requests to Alpaca's market data."""

    tape: str  # Alpaca's name for the exchanges whose trades make the bars.
    began: datetime  # When the batch began, by the caller's clock.
    sleep: Sleep
    host: str = DATA_HOST  # Where to ask, unless the environment names another server.

    def __post_init__(self) -> None:
        """Open a session with Alpaca's data host, or with a server on this machine that the environment names."""
        self._started = time.monotonic()
        self._slept = 0.0
        url = os.environ.get(DATA_URL, "").strip() or self.host
        self._client = AlpacaClient(url, DATA_HOST, self._now, self._pause)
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
                    times = [row["t"].removesuffix("Z") for row in rows]
                    columns = {field: [row[key] for row in rows] for field, key in _KEYS.items()}
                    bars[name] = bars[name].extended(History.of(times, **columns))
        return bars

    def actions(self, names: Iterable[str], start: date, end: date) -> Iterator[Action]:
        """Yield the symbols' corporate actions that Alpaca processes between the two dates."""
        query = {"symbols": ",".join(names), "start": str(start), "end": str(end), "limit": _ACTIONS_A_PAGE}
        for page in self._pages("v1", "corporate-actions", query):
            for kind, actions in page["corporate_actions"].items():
                for action in actions:
                    day = action.get("ex_date") or action.get("effective_date") or action["process_date"]
                    yield action | {"kind": kind, "day": date.fromisoformat(day)}

    def _pages(self, version: str, path: str, query: dict[str, Any]) -> Iterator[Any]:
        """Yield each page of a query's reply. A short page need not be the last, so only the token tells."""
        tokens = [None]
        while True:
            page = self._get(path, version=version, params=query | {"page_token": tokens[-1]})
            yield page
            if not (token := page["next_page_token"]):
                return
            if token in tokens:
                raise AlpacaError("Alpaca sent the same page of a reply twice.", may_pass=True)
            tokens.append(token)

    def _get(self, path: str, **request: Any) -> Any:
        """Fetch one page. A failure that may pass is retried, unless the batch has already slept for a minute."""
        pauses = list(_PAUSES)
        while True:
            try:
                return self._client.call("GET", path, **request)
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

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
    """One batch of requests to Alpaca's market data.

    A symbol that Alpaca refuses, or whose records cannot be read, does not fail a query for many symbols. It is put in
    `faults` with the reason, and is left out of later queries. A caller must not trust its bars or actions to be whole.
    """

    tape: str  # Alpaca's name for the exchanges whose trades make the bars.
    began: datetime  # When the batch began, by the caller's clock.
    sleep: Sleep
    host: str = DATA_HOST  # Where to ask, unless the environment names another server.

    def __post_init__(self) -> None:
        """Open a session with Alpaca's data host, or with a server on this machine that the environment names."""
        self._started = time.monotonic()
        self._slept = 0.0
        self.faults: dict[str, str] = {}
        url = os.environ.get(DATA_URL, "").strip() or self.host
        self._client = AlpacaClient(url, DATA_HOST, self._now, self._pause)
        self.close = self._client.close

    def bars(self, names: Iterable[str], timeframe: str, start: datetime, end: datetime) -> dict[str, History]:
        """Fetch the symbols' as-traded bars from `start` to `end`, both included. The bars are not checked.

        A symbol for which Alpaca has no bars gets an empty history.
        """
        query = {
            "timeframe": timeframe,
            "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "end": f"{end:%Y-%m-%dT%H:%M:%SZ}",
            "adjustment": "raw",
            "feed": self.tape,
            "limit": _BARS_A_PAGE,
        }
        bars: dict[str, History] = defaultdict(lambda: History.of([], []))
        with well_formed():
            for page in self._pages_for(names, "v2", "stocks/bars", query):
                for name, rows in (page["bars"] or {}).items():
                    with self._blaming([name]):
                        # Alpaca can fill a time without trades with a flat bar, at a price that nobody could have had.
                        traded = [row for row in rows if row["v"] or row.get("n")]
                        times = [row["t"].removesuffix("Z") for row in traded]
                        columns = {field: [row[key] for row in traded] for field, key in _KEYS.items()}
                        bars[name] = bars[name].extended(History.of(times, **columns))
        return bars

    def actions(self, names: Iterable[str], start: date, end: date) -> Iterator[Action]:
        """Yield the symbols' corporate actions that Alpaca processes between the two dates."""
        query = {"start": str(start), "end": str(end), "limit": _ACTIONS_A_PAGE}
        for page in self._pages_for(names, "v1", "corporate-actions", query):
            for kind, actions in page["corporate_actions"].items():
                for action in actions:
                    with self._blaming([value for key, value in action.items() if key.endswith("symbol")]):
                        if kind == "name_changes" and not (action["old_symbol"] and action["new_symbol"]):
                            raise ValueError("a change of name lacks a symbol")
                        day = action.get("ex_date") or action.get("effective_date") or action["process_date"]
                        yield action | {"kind": kind, "day": date.fromisoformat(day)}

    @contextmanager
    def _blaming(self, names: list[str]) -> Iterator[None]:
        """Put the symbols that a record concerns in `faults`, if the `with` block finds the record malformed."""
        try:
            with well_formed():
                yield
        except AlpacaError as error:
            self.faults |= dict.fromkeys(names, str(error))

    def _pages_for(self, names: Iterable[str], version: str, path: str, query: dict[str, Any]) -> Iterator[Any]:
        """Yield the pages of a query for many symbols. Alpaca refuses the whole query if one symbol is invalid.

        The query is then sent again without that symbol. If Alpaca does not name it, the list is halved until it shows.
        """
        pending = [names]
        while pending:
            names = [name for name in pending.pop() if name not in self.faults]
            try:
                if names:
                    yield from self._pages(version, path, query | {"symbols": ",".join(names)})
            except AlpacaError as error:
                message = str(error)
                if "invalid symbol" not in message.lower():
                    raise
                suspects = [name for name in names if name in message.split()] or names
                if len(suspects) == 1:
                    self.faults[suspects[0]] = message
                    pending.append(names)
                else:
                    pending += names[::2], names[1::2]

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

"""The two questions that are put to Alpaca's market data, each for many symbols and over all its pages."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from data.history import FIELDS, TIME, History
from data.readers.alpaca.client import AlpacaClient, AlpacaError

_PAUSES = (1, 4)  # seconds before asking again. These requests change nothing, so that is safe
_BARS_A_PAGE, _ACTIONS_A_PAGE = 10_000, 1000  # the most that Alpaca allows

Action = dict[str, Any]


class MarketData:
    """One batch of requests, which began at `now`."""

    def __init__(self, tape: str, now: datetime, sleep: Callable[[float], object]) -> None:
        self._tape = tape
        self._began = now
        self._sleep = sleep
        self._started = time.monotonic()
        self._slept = 0.0
        self._client = AlpacaClient.for_data(self._now, self._pause)

    def close(self) -> None:
        self._client.close()

    def bars(self, names: Iterable[str], timeframe: str, start: datetime, end: datetime) -> dict[str, History]:
        """As traded and unchecked, by symbol. Both ends are included."""
        query = {
            "symbols": ",".join(names),
            "timeframe": timeframe,
            "start": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "end": f"{end:%Y-%m-%dT%H:%M:%SZ}",
            "adjustment": "raw",
            "feed": self._tape,
            "limit": _BARS_A_PAGE,
        }
        parts: dict[str, list[tuple[Any, Any]]] = {}
        with well_formed():
            for page in self._pages("v2", "stocks/bars", query):
                for name, rows in (page["bars"] or {}).items():
                    times = np.array([row["t"].removesuffix("Z") for row in rows], TIME)
                    values = [(row["o"], row["h"], row["l"], row["c"], row["v"], 0, 1) for row in rows]
                    parts.setdefault(name, []).append((times, np.array(values, float).reshape(-1, len(FIELDS))))
        return {
            name: History(np.concatenate([times for times, _ in own]), np.concatenate([rows for _, rows in own]).T)
            for name, own in parts.items()
        }

    def actions(self, names: Iterable[str], start: date, end: date) -> list[tuple[str, Action]]:
        """Corporate actions that are processed between the dates, each with its kind, such as `forward_splits`."""
        query = {"symbols": ",".join(names), "start": str(start), "end": str(end), "limit": _ACTIONS_A_PAGE}
        with well_formed():
            return [
                (kind, action)
                for page in self._pages("v1", "corporate-actions", query)
                for kind, listed in page["corporate_actions"].items()
                for action in listed
            ]

    def _pages(self, version: str, path: str, query: dict[str, Any]) -> Iterator[Any]:
        """A short page need not be the last."""
        token, tokens = None, set()
        while True:
            page = self._get(version, path, {**query, "page_token": token})
            yield page
            if not (token := page["next_page_token"]):
                return
            if token in tokens:
                raise AlpacaError("Alpaca's pages go round in a circle.", may_pass=True)
            tokens.add(token)

    def _get(self, version: str, path: str, query: dict[str, Any]) -> Any:
        for pause in _PAUSES:
            try:
                return self._client.call("GET", path, version=version, params=query)
            except AlpacaError as error:
                if not error.may_pass or self._slept > 60:
                    raise
            self._pause(pause)
        return self._client.call("GET", path, version=version, params=query)

    def _pause(self, seconds: float) -> None:
        self._slept += seconds
        self._sleep(seconds)

    def _now(self) -> datetime:
        return self._began + timedelta(seconds=max(time.monotonic() - self._started, self._slept))


@contextmanager
def well_formed() -> Iterator[None]:
    """Turn any error in reading a reply into an AlpacaError."""
    try:
        yield
    except AlpacaError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise AlpacaError(f"Alpaca's reply is not in the usual form ({type(error).__name__}: {error}).") from None

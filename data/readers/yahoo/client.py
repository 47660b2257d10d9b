"""Ask Yahoo through yfinance, tell its failures apart, and try again where that can help."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data.feeds import VendorError
from data.readers.vendors.listing import Listing
from data.readers.yahoo.listing import listing_of
from sinnbot_runtime.folders import cache_folder

PACE = 0.25  # seconds between one ticker and the next
RETRY_BUDGET = 60.0  # seconds that one batch may lose to failures and pauses
_AHEAD = timedelta(days=30)


class Failure(StrEnum):
    RATE_LIMIT = "Yahoo is limiting requests; try again in a few minutes"
    TIMEOUT = "Yahoo did not answer in time"
    NO_NETWORK = "Yahoo cannot be reached; check the network"
    ERROR_PAGE = "Yahoo sent an error page"
    EMPTY = "Yahoo sent no bars"
    UNKNOWN = "Yahoo does not know that symbol, nor is it a file or folder"
    MALFORMED = "Yahoo's reply is not in the usual form"


_PAUSES = {
    Failure.RATE_LIMIT: (5, 20),
    Failure.TIMEOUT: (1, 4),
    Failure.NO_NETWORK: (1,),
    Failure.ERROR_PAGE: (1, 4),
    Failure.EMPTY: (1,),
}
_HALTING = (Failure.RATE_LIMIT, Failure.NO_NETWORK)  # they would hit every symbol
_OUTAGES = (Failure.TIMEOUT, Failure.ERROR_PAGE)  # they may, so they halt a batch that has spent its budget


class YahooError(VendorError):
    def __init__(self, symbol: str, failure: Failure, detail: str = "") -> None:
        super().__init__(f"Could not fetch {symbol}: {failure}{detail}.", may_pass=failure in _PAUSES)
        self.failure = failure


class Reply(NamedTuple):
    frame: pd.DataFrame  # adjusted for splits, not for dividends
    currency: str | None
    listing: Listing
    quote: float | None  # the last price that Yahoo knows
    quoted_at: datetime | None
    decimals: int  # of a settled price
    minutes: int | None = None  # the length that its intraday bars are to be merged to


class YahooClient:
    """One batch of requests. After a failure that would hit every symbol, it asks no more."""

    def __init__(self, session: Any = None, sleep: Callable[[float], object] = time.sleep) -> None:
        self._session, self._sleep = session, sleep
        self._lost = 0.0
        self._halt: Failure | None = None
        self._has_asked = False

    @property
    def has_halted(self) -> bool:
        return self._halt is not None

    def bars(
        self, symbol: str, start: datetime | None, minutes: int | None = None, end: datetime | None = None
    ) -> Reply:
        """Bars from `start`, or from the first there is, up to now. They are daily, unless `minutes` is given."""
        if self._has_asked and not self._halt:
            self._sleep(PACE)
        self._has_asked = True
        attempt = 0
        while not self._halt:
            began = time.monotonic()
            try:
                # yfinance remembers the reply to a request that ends in the past, even an error page. A retry ends a
                # second later, which makes it another request.
                return self._ask(symbol, start, minutes, end and end + timedelta(seconds=attempt))
            except YahooError as error:
                self._lost += time.monotonic() - began
                pauses = _PAUSES.get(error.failure, ())[attempt:] if self._lost < RETRY_BUDGET else ()
                if not pauses:
                    if error.failure in _HALTING or (error.failure in _OUTAGES and self._lost >= RETRY_BUDGET):
                        self._halt = error.failure
                    raise
            self._lost += pauses[0]
            self._sleep(pauses[0])
            attempt += 1
        raise YahooError(symbol, self._halt)

    def _ask(self, symbol: str, start: datetime | None, minutes: int | None, end: datetime | None) -> Reply:
        import yfinance

        _set_up(cache_folder() / "yfinance")
        debug = yfinance.config.debug
        hidden, debug.hide_exceptions = debug.hide_exceptions, False
        try:
            ticker = yfinance.Ticker(symbol, session=self._session)
            # Told no zone, yfinance spends a request on it and memoises the answer, even an error page. The bars
            # are dated in the reply's own zone anyway. There is no public way to give the zone.
            ticker._tz = "UTC"
            span: dict[str, Any] = {"start": start} if start else {"period": "max"}
            if minutes:
                span |= {"interval": f"{minutes}m", "end": end}
            else:
                # yfinance drops the splits after `end`, though the prices may already allow for one that is to come.
                # It also memoises a reply whose end has passed, by the machine's own clock.
                span |= {"interval": "1d", "end": (datetime.now(UTC) + _AHEAD).date().isoformat()}
            frame = ticker.history(**span, auto_adjust=False, keepna=True)
            about = ticker.history_metadata
            if frame.empty:
                raise YahooError(symbol, Failure.EMPTY)
            if about.get("dataGranularity", span["interval"]).replace("1h", "60m") != span["interval"]:
                kind = f"{minutes}-minute ones" if minutes else "daily"
                raise YahooError(symbol, Failure.MALFORMED, f" (its bars are not {kind})")
            return _reply_of(frame, about)
        except YahooError:
            raise
        except Exception as error:  # yfinance passes on whatever its transport and its parsing raise
            raise YahooError(symbol, *_classify(error)) from error
        finally:
            debug.hide_exceptions = hidden


def _reply_of(frame: pd.DataFrame, metadata: Mapping[str, Any]) -> Reply:
    """Reads single keys, because going through all of yfinance's metadata costs a request."""
    quote, quoted_at, decimals = (metadata.get(key) for key in ("regularMarketPrice", "regularMarketTime", "priceHint"))
    return Reply(
        frame,
        metadata.get("currency"),
        listing_of(metadata),
        float(quote) if quote else None,
        pd.to_datetime(quoted_at, unit="s", utc=True) if quoted_at else None,
        int(decimals or 2),
    )


@lru_cache(maxsize=1)
def _set_up(folder: Path) -> None:
    """Keep yfinance's own caches with ours, and its log off the terminal."""
    import yfinance

    yfinance.set_tz_cache_location(str(folder))
    logging.getLogger("yfinance").addHandler(logging.NullHandler())


def _classify(error: Exception) -> tuple[Failure, str]:
    from yfinance import exceptions

    if isinstance(error, exceptions.YFRateLimitError):
        return Failure.RATE_LIMIT, ""
    if isinstance(error, exceptions.YFTzMissingError):
        return Failure.UNKNOWN, ""
    if isinstance(error, exceptions.YFPricesMissingError):
        reason = error.yahoo_reason or ""
        if "found" in reason.lower():
            return Failure.UNKNOWN, ""
        return (Failure.ERROR_PAGE, f" ({reason})") if reason else (Failure.EMPTY, "")
    if isinstance(error, json.JSONDecodeError | exceptions.YFDataException):
        return Failure.ERROR_PAGE, ""
    # requests and curl_cffi each have their own classes, under the same names.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"Timeout", "TimeoutError"}:
        return Failure.TIMEOUT, ""
    if "HTTPError" in kinds:
        return Failure.ERROR_PAGE, ""
    if kinds & {"OSError", "CurlError"}:
        return Failure.NO_NETWORK, ""
    return Failure.MALFORMED, f" (it has no {error})" if isinstance(error, KeyError) else f" ({error})"

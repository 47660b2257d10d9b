"""Ask Yahoo for bars through yfinance, tell its failures apart, and try again where that can help."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data.feeds import Sleep, VendorError
from data.readers.vendors.listing import Listing
from data.readers.yahoo.listing import listing_of
from sinnbot_runtime.folders import cache_folder

PACE = 0.25  # This many seconds pass between one request and the next.
RETRY_BUDGET = 60.0  # One batch may lose this many seconds to failures and the pauses after them.
EVENT_COLUMNS = ["Dividends", "Stock Splits"]
_COLUMNS = ["Open", "High", "Low", "Close", "Volume", *EVENT_COLUMNS]  # These are Yahoo's names for the FIELDS.
_AHEAD = timedelta(days=30)  # A request for daily bars reaches this far ahead, to get the splits that are to come.


class Failure(StrEnum):
    """The ways in which a request can fail, each in the words that the user sees."""

    RATE_LIMIT = "Yahoo is limiting requests; try again in a few minutes"
    TIMEOUT = "Yahoo did not answer in time"
    NO_NETWORK = "Yahoo cannot be reached; check the network"
    ERROR_PAGE = "Yahoo sent an error page"
    EMPTY = "Yahoo sent no bars"
    UNKNOWN = "Yahoo does not know that symbol, nor is it a file or folder"
    MALFORMED = "Yahoo's reply is not in the usual form"


# These are the seconds to wait before each retry. A failure that is not listed is never retried.
_PAUSES = {
    Failure.RATE_LIMIT: (5, 20),
    Failure.TIMEOUT: (1, 4),
    Failure.NO_NETWORK: (1,),
    Failure.ERROR_PAGE: (1, 4),
    Failure.EMPTY: (1,),
}
# A rate limit or a lost network would hit every ticker, so it halts the batch at once.
_HALTING = (Failure.RATE_LIMIT, Failure.NO_NETWORK)
# A time-out or an error page may concern one ticker, so it halts the batch only once RETRY_BUDGET is spent.
_OUTAGES = (Failure.TIMEOUT, Failure.ERROR_PAGE)
# Exceptions go by name, because requests and curl_cffi each have their own classes. The nearest base counts.
_EXCEPTIONS = {
    "YFRateLimitError": Failure.RATE_LIMIT,
    "YFPricesMissingError": Failure.EMPTY,
    "YFDataException": Failure.ERROR_PAGE,
    "JSONDecodeError": Failure.ERROR_PAGE,
    "Timeout": Failure.TIMEOUT,
    "TimeoutError": Failure.TIMEOUT,
    "HTTPError": Failure.ERROR_PAGE,
    "OSError": Failure.NO_NETWORK,
    "CurlError": Failure.NO_NETWORK,
}


class YahooError(VendorError):
    """A request for one ticker's bars failed."""

    def __init__(self, symbol: str, failure: Failure, detail: str = "") -> None:
        super().__init__(f"Could not fetch {symbol}: {failure}{detail}.", may_pass=failure in _PAUSES)
        self.failure = failure


class Reply(NamedTuple):
    """Yahoo's bars for one ticker, and what Yahoo says about the ticker."""

    # The index is in the exchange's zone, and the columns are in the order of FIELDS, under Yahoo's names.
    # The values are adjusted for splits, but not for dividends. A row without a close may list an event.
    frame: pd.DataFrame
    currency: str | None
    listing: Listing
    quote: float  # The last price that Yahoo knows, or 0 if it gives none.
    quoted_at: datetime | None
    decimals: int  # How many decimals a price has once Yahoo has settled it.


@dataclass
class YahooClient:
    """One batch of requests to Yahoo. After a failure that would hit every ticker, the client asks no more."""

    session: Any  # The HTTP session for yfinance, or None for its own.
    sleep: Sleep
    halted_by: Failure | None = None
    _seconds_lost: float = 0.0
    _has_asked: bool = False

    def bars(
        self, symbol: str, start: datetime | None, minutes: int | None = None, end: datetime | None = None
    ) -> Reply:
        """Fetch a ticker's bars from `start`, or all of them if that is None, with pauses and retries.

        The bars are daily, unless `minutes` is given. Intraday bars stop at `end`, if that is given.
        """
        if self.halted_by:
            raise YahooError(symbol, self.halted_by)
        if self._has_asked:
            self.sleep(PACE)
        self._has_asked = True
        attempt = 0
        while True:
            began = time.monotonic()
            try:
                # yfinance remembers the reply to a request that ends in the past, even an error page. A retry ends a
                # second later, which makes it another request.
                return self._request(symbol, start, minutes, end and end + timedelta(seconds=attempt))
            except YahooError as error:
                failure = error.failure
                pauses = _PAUSES.get(failure, ())
                self._seconds_lost += time.monotonic() - began
                is_out_of_time = self._seconds_lost >= RETRY_BUDGET
                if is_out_of_time or attempt >= len(pauses):
                    if failure in _HALTING or (failure in _OUTAGES and is_out_of_time):
                        self.halted_by = failure
                    raise
            self._seconds_lost += pauses[attempt]
            self.sleep(pauses[attempt])
            attempt += 1

    def _request(self, symbol: str, start: datetime | None, minutes: int | None, end: datetime | None) -> Reply:
        """Make one request through yfinance, and raise a YahooError for whatever goes wrong."""
        import yfinance

        _configure_yfinance(cache_folder() / "yfinance")
        debug = yfinance.config.debug
        was_hiding = debug.hide_exceptions
        debug.hide_exceptions = False
        interval = f"{minutes}m" if minutes else "1d"
        # yfinance drops the splits after `end`, though daily prices may already allow for a split that is to come.
        # An end in the future, by the machine's own clock, also keeps yfinance from remembering the reply.
        until = end if minutes else str(datetime.now(UTC).date() + _AHEAD)
        try:
            ticker = yfinance.Ticker(symbol, session=self.session)
            # Without a zone, yfinance spends a request on it and remembers the answer, even an error page. The bars
            # are dated in the reply's own zone anyway. There is no public way to give the zone.
            ticker._tz = "UTC"
            frame = ticker.history(None if start else "max", interval, start, until, auto_adjust=False, keepna=True)
            metadata = ticker.history_metadata
            if frame.empty:
                raise yfinance.exceptions.YFPricesMissingError(symbol, "")
            if metadata.get("dataGranularity", interval).replace("1h", "60m") != interval:
                raise ValueError(f"its bars are not {interval.replace('1d', 'daily')}")
            return _reply_of(frame, metadata)
        except Exception as error:  # yfinance passes on whatever its transport and its parsing raise.
            raise _classified(symbol, error) from error
        finally:
            debug.hide_exceptions = was_hiding


def _reply_of(frame: pd.DataFrame, metadata: Mapping[str, Any]) -> Reply:
    """Build a Reply from yfinance's bars and metadata. Iterating over `metadata` would cost a request, so do not."""
    if "Capital Gains" in frame:
        # A fund's capital gain is paid like a dividend. Yahoo sometimes counts it in that day's dividend already.
        gains = frame["Capital Gains"]
        frame["Dividends"] = frame["Dividends"].add(gains.mask(frame["Dividends"] >= gains), fill_value=0)
    quoted_at = metadata.get("regularMarketTime")
    return Reply(
        frame[_COLUMNS].astype(float),
        metadata.get("currency"),
        listing_of(metadata),
        float(metadata.get("regularMarketPrice") or 0),
        pd.to_datetime(quoted_at, unit="s", utc=True) if quoted_at else None,
        int(metadata.get("priceHint") or 2),
    )


@lru_cache(maxsize=1)
def _configure_yfinance(folder: Path) -> None:
    """Put yfinance's own caches in `folder`, and keep its log off the terminal."""
    import yfinance

    yfinance.set_tz_cache_location(str(folder))
    logging.getLogger("yfinance").addHandler(logging.NullHandler())


def _classified(symbol: str, error: Exception) -> YahooError:
    """Return the YahooError that an exception from yfinance or its transport stands for."""
    if reason := getattr(error, "yahoo_reason", None):  # Yahoo's reply says why it has no prices.
        if "found" in reason.lower():
            return YahooError(symbol, Failure.UNKNOWN)
        return YahooError(symbol, Failure.ERROR_PAGE, f" ({reason})")
    for kind in type(error).__mro__:
        if failure := _EXCEPTIONS.get(kind.__name__):
            return YahooError(symbol, failure)
    lack = "it has no " if isinstance(error, KeyError) else ""
    return YahooError(symbol, Failure.MALFORMED, f" ({lack}{error})")

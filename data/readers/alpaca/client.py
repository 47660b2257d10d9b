"""This is a thin HTTP client for Alpaca, which sends the keys only to its paper host, its data host or this machine."""

import collections
import os
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from data.feeds import Sleep, VendorError
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    import requests

PAPER_HOST = "https://paper-api.alpaca.markets"
DATA_HOST = "https://data.alpaca.markets"
# These three are the names of environment variables.
KEY = "APCA_API_KEY_ID"
SECRET = "APCA_API_SECRET_KEY"
DATA_URL = "APCA_API_DATA_URL"
_WRONG_URL = {
    PAPER_HOST: f"alpaca_url must be {PAPER_HOST} or on this machine: sinnbot never trades real money.",
    DATA_HOST: f"{DATA_URL} must be {DATA_HOST} or on this machine, because the keys go there.",
}
TIMEOUT = 10.0  # This is in seconds.
_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_MINUTE = timedelta(minutes=1)
CALLS_A_MINUTE = 180  # Alpaca's limit is 200.
_RETRIES = 2  # A call that hits the rate limit all the same is sent again this many times.


class AlpacaError(VendorError):
    """Alpaca did not answer, or did not do what was asked."""


class Refusal(AlpacaError):
    """Alpaca understood the request and refused it, so the request is known to have had no effect."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Alpaca answered {status}: {message}")
        self.status = status


class AlpacaClient:
    """An HTTP session with Alpaca that carries the user's keys and keeps within the rate limit."""

    def __init__(self, url: str, host: str, now: Callable[[], datetime], sleep: Sleep) -> None:
        """Prepare a session with `url`, which must be Alpaca's `host` or on this machine.

        Any other URL raises an InputError, so that the keys cannot leak. `now` and `sleep` pace the calls.
        """
        import requests

        self._url = url.removesuffix("/").removesuffix("/v2")
        if self._url != host and not _LOOPBACK.fullmatch(self._url):
            raise InputError(_WRONG_URL[host])
        self._keys = {"APCA-API-KEY-ID": _key_in(KEY), "APCA-API-SECRET-KEY": _key_in(SECRET)}  # By HTTP header.
        self._now = now
        self._sleep = sleep
        self._calls: collections.deque[datetime] = collections.deque(maxlen=CALLS_A_MINUTE)
        self._session = requests.Session()
        self._session.trust_env = self._url == host  # No proxy should see a call to this machine.
        self._session.headers.update(self._keys)

    @classmethod
    def for_trading(cls, url: str, now: Callable[[], datetime], sleep: Sleep) -> "AlpacaClient":
        """Return a client for placing orders. A URL that could be a real-money account's is refused."""
        return cls(url, PAPER_HOST, now, sleep)

    def call(self, method: str, path: str, *, version: str = "v2", **request: Any) -> Any:
        """Send a request and return the reply's JSON, or None for an empty reply. Raise an AlpacaError if it fails.

        Only a rate limit is retried here, because after any other failure an order may have been placed all the same.
        """
        url = f"{self._url}/{version}/{path}"
        reply = self._send(method, url, request)
        for _ in range(_RETRIES):
            if reply.status_code == 429:
                self._sleep(self._until_reset(reply))
                reply = self._send(method, url, request)
        status = reply.status_code
        if status == 204:
            return None
        may_pass = status in (200, 429) or status >= 500
        try:
            body = reply.json()
        except ValueError:
            raise AlpacaError(f"Alpaca answered {status} with something other than JSON.", may_pass) from None
        if status == 200:
            return body
        fault = body if isinstance(body, dict) else {}
        message = str(fault.get("message", body))
        for key in sorted(self._keys.values(), key=len, reverse=True):  # A reply must not carry a key into a log.
            message = message.replace(key, "***")
        message = message[:300]
        # A 403 without a code is about the keys or the plan, not the request.
        if status in (404, 422) or (status == 403 and "code" in fault):
            raise Refusal(status, message)
        raise AlpacaError(f"Alpaca answered {status}: {message}", may_pass)

    def wait_for_calls(self, count: int) -> None:
        """Sleep until the rate limit allows `count` calls in a row, so that no wait falls between them."""
        allowed_before = CALLS_A_MINUTE - count
        if len(self._calls) > allowed_before:
            wait = self._calls[-allowed_before - 1] + _MINUTE - self._now()
            if wait > timedelta():
                self._sleep(min(wait, _MINUTE).total_seconds())

    def close(self) -> None:
        self._session.close()

    def _send(self, method: str, url: str, request: dict[str, Any]) -> "requests.Response":
        """Send one request, after waiting if the calls of the last minute have used up the allowance."""
        import requests

        self.wait_for_calls(1)
        self._calls.append(self._now())
        try:  # Redirects are not followed, because they could take the keys to any host.
            return self._session.request(method, url, timeout=TIMEOUT, allow_redirects=False, **request)
        except requests.RequestException as error:
            raise AlpacaError(f"Alpaca did not answer ({type(error).__name__}).", may_pass=True) from None

    def _until_reset(self, reply: "requests.Response") -> float:
        """Return how many seconds to wait after a reply of "too many requests", from 1 to 60."""
        reset = reply.headers.get("X-RateLimit-Reset", "")
        wait = int(reset) - self._now().timestamp() if reset.isdecimal() else 20.0
        return min(max(wait, 1.0), 60.0)


def _key_in(variable: str) -> str:
    """Return the key in an environment variable. A key that is missing, or that no HTTP header can hold, is refused."""
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(f"Alpaca needs a paper account's key in the environment variable {variable}.")
    return key


def their_name(symbol: str) -> str:
    """Return Alpaca's spelling of a symbol. For example, Yahoo's BRK-B is Alpaca's BRK.B."""
    return re.sub(r"^([A-Z]+)-([A-Z])$", r"\1.\2", symbol)

"""A thin client for Alpaca. The keys can go to its paper host, its data host or this machine, and nowhere else."""

import collections
import os
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from data.feeds import VendorError
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    import requests

PAPER_HOST = "https://paper-api.alpaca.markets"
DATA_HOST = "https://data.alpaca.markets"
KEY, SECRET, DATA_URL = "APCA_API_KEY_ID", "APCA_API_SECRET_KEY", "APCA_API_DATA_URL"  # environment variables
TIMEOUT = 10.0
_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_MINUTE, _CALLS_A_MINUTE = timedelta(minutes=1), 180  # the limit is 200
_ATTEMPTS = 3  # when the limit is hit all the same


class AlpacaError(VendorError):
    """Alpaca did not answer, or did not do what was asked."""


class Refusal(AlpacaError):
    """Alpaca understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Alpaca answered {status}: {message}")
        self.status = status


class AlpacaClient:
    """`now` and `sleep` pace the calls."""

    def __init__(self, url: str, now: Callable[[], datetime], sleep: Callable[[float], object]) -> None:
        import requests

        if url not in (PAPER_HOST, DATA_HOST) and not _LOOPBACK.fullmatch(url):
            raise InputError("Alpaca's keys go only to its paper host, its data host or this machine.")
        self._keys = {name: os.environ.get(name, "").strip() for name in (KEY, SECRET)}
        for name, key in self._keys.items():
            if not re.fullmatch(r"[!-~]+", key):
                raise InputError(f"Alpaca needs a paper account's key in the environment variable {name}.")
        self._url, self._now, self._sleep = url, now, sleep
        self._calls: collections.deque[datetime] = collections.deque(maxlen=_CALLS_A_MINUTE)
        self._session = requests.Session()
        self._session.trust_env = not _LOOPBACK.fullmatch(url)  # no proxy should see a loopback call
        self._session.headers.update({"APCA-API-KEY-ID": self._keys[KEY], "APCA-API-SECRET-KEY": self._keys[SECRET]})

    @classmethod
    def for_trading(cls, url: str, now: Callable[[], datetime], sleep: Callable[[float], object]) -> "AlpacaClient":
        url = url.removesuffix("/").removesuffix("/v2")
        if url != PAPER_HOST and not _LOOPBACK.fullmatch(url):
            raise InputError(f"alpaca_url must be {PAPER_HOST} or on this machine: sinnbot never trades real money.")
        return cls(url, now, sleep)

    @classmethod
    def for_data(cls, now: Callable[[], datetime], sleep: Callable[[float], object]) -> "AlpacaClient":
        url = (os.environ.get(DATA_URL, "").strip() or DATA_HOST).removesuffix("/").removesuffix("/v2")
        if url != DATA_HOST and not _LOOPBACK.fullmatch(url):
            raise InputError(f"{DATA_URL} must be {DATA_HOST} or on this machine, because the keys go there.")
        return cls(url, now, sleep)

    def call(self, method: str, path: str, *, version: str = "v2", **request: Any) -> Any:
        """The reply's JSON. Only a 429 is tried again here, because only that is known to have had no effect."""
        url = f"{self._url}/{version}/{path}"
        reply = self._send(method, url, request)
        for _ in range(_ATTEMPTS - 1):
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
        message = str(body.get("message", body) if isinstance(body, dict) else body)
        for key in sorted(self._keys.values(), key=len, reverse=True):
            message = message.replace(key, "***")
        # A 403 without a code is about the keys or the plan, not the request.
        if status in (404, 422) or (status == 403 and isinstance(body, dict) and "code" in body):
            raise Refusal(status, message[:300])
        raise AlpacaError(f"Alpaca answered {status}: {message[:300]}", may_pass)

    def close(self) -> None:
        self._session.close()

    def _send(self, method: str, url: str, request: dict[str, Any]) -> "requests.Response":
        import requests

        if len(self._calls) == _CALLS_A_MINUTE and (wait := self._calls[0] + _MINUTE - self._now()) > timedelta():
            self._sleep(min(wait, _MINUTE).total_seconds())
        self._calls.append(self._now())
        try:  # a redirect could lead to any host
            return self._session.request(method, url, timeout=TIMEOUT, allow_redirects=False, **request)
        except requests.RequestException as error:
            raise AlpacaError(f"Alpaca did not answer ({type(error).__name__}).", may_pass=True) from None

    def _until_reset(self, reply: "requests.Response") -> float:
        reset = reply.headers.get("X-RateLimit-Reset", "")
        wait = int(reset) - self._now().timestamp() if reset.isdecimal() else 20.0
        return min(max(wait, 1.0), _MINUTE.total_seconds())


def their_name(symbol: str) -> str:
    """Yahoo's BRK-B is Alpaca's BRK.B."""
    return re.sub(r"^([A-Z]+)-([A-Z])$", r"\1.\2", symbol)

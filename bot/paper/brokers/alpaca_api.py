"""A thin client for Alpaca's paper API. It can reach the paper host or this machine, and nothing else."""

import collections
import re
from datetime import datetime, timedelta
from typing import Any

import requests

from bot.paper.brokers.interface import BrokerError
from bot.paper.clock import Clock
from bot.paper.secrets import ALPACA_KEY, ALPACA_SECRET, redact, secret
from sinnbot_runtime.errors import InputError

ALPACA_PAPER = "https://paper-api.alpaca.markets"
TIMEOUT = 10.0
_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_MINUTE, _CALLS_A_MINUTE = timedelta(minutes=1), 180  # the limit is 200
_ATTEMPTS = 3  # when the limit is hit all the same


class Refusal(BrokerError):
    """Alpaca understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Alpaca answered {status}: {message}")
        self.status = status


class AlpacaApi:
    def __init__(self, url: str, clock: Clock) -> None:
        self._url = url.removesuffix("/").removesuffix("/v2")
        if self._url != ALPACA_PAPER and not _LOOPBACK.fullmatch(self._url):
            raise InputError(f"alpaca_url must be {ALPACA_PAPER} or on this machine: sinnbot never trades real money.")
        for name in ALPACA_KEY, ALPACA_SECRET:
            if not re.fullmatch(r"[!-~]+", secret(name)):
                raise InputError(f"Alpaca needs a paper account's key in the environment variable {name}.")
        self._clock = clock
        self._calls: collections.deque[datetime] = collections.deque(maxlen=_CALLS_A_MINUTE)
        self._session = requests.Session()
        self._session.trust_env = self._url == ALPACA_PAPER  # no proxy should see a loopback call
        self._session.headers.update(
            {"APCA-API-KEY-ID": secret(ALPACA_KEY), "APCA-API-SECRET-KEY": secret(ALPACA_SECRET)}
        )

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The reply's JSON. Only a 429 is tried again here, because only that is known to have had no effect."""
        reply = self._send(method, path, request)
        for _ in range(_ATTEMPTS - 1):
            if reply.status_code == 429:
                self._clock.sleep(self._until_reset(reply))
                reply = self._send(method, path, request)
        if reply.status_code == 204:
            return None
        try:
            body = reply.json()
        except ValueError:
            raise BrokerError(f"Alpaca answered {reply.status_code} with something other than JSON.") from None
        if reply.status_code == 200:
            return body
        message = redact(str(body.get("message", body) if isinstance(body, dict) else body))[:300]
        # A 403 without a code is about the keys, not the request.
        if reply.status_code in (404, 422) or (reply.status_code == 403 and isinstance(body, dict) and "code" in body):
            raise Refusal(reply.status_code, message)
        raise BrokerError(f"Alpaca answered {reply.status_code}: {message}")

    def _send(self, method: str, path: str, request: dict[str, Any]) -> requests.Response:
        if len(self._calls) == _CALLS_A_MINUTE and (wait := self._calls[0] + _MINUTE - self._clock.now()) > timedelta():
            self._clock.sleep(min(wait, _MINUTE).total_seconds())
        self._calls.append(self._clock.now())
        try:  # a redirect could lead to any host
            return self._session.request(
                method, f"{self._url}/v2/{path}", timeout=TIMEOUT, allow_redirects=False, **request
            )
        except requests.RequestException as error:
            raise BrokerError(f"Alpaca did not answer ({type(error).__name__}).") from None

    def _until_reset(self, reply: requests.Response) -> float:
        reset = reply.headers.get("X-RateLimit-Reset", "")
        wait = int(reset) - self._clock.now().timestamp() if reset.isdecimal() else 20.0
        return min(max(wait, 1.0), _MINUTE.total_seconds())

"""Who may read, and who may give commands."""

import hmac
import ipaddress
import os
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from flask import Request

from bot.paper.secrets import DASHBOARD_SECRET, secret
from sinnbot_runtime.errors import InputError

SHORTEST_SECRET = 16  # so that guessing is hopeless, however fast the tries come


def find_secret(log: Path) -> tuple[str, str]:
    """The secret, and where it is kept: in the environment, or else in a file beside the log that is made once."""
    found, place = secret(DASHBOARD_SECRET), DASHBOARD_SECRET
    if not found:
        path = log.with_suffix(".secret")
        try:
            if not path.exists():
                with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(f"{secrets.token_urlsafe(18)}\n")
            found, place = path.read_text("utf-8").strip(), str(path)
        except OSError as error:
            raise InputError(f"Cannot keep a secret in {path}: {error.strerror}. Set {DASHBOARD_SECRET}.") from None
    if len(found) < SHORTEST_SECRET:
        raise InputError(f"The secret in {place} is too short: it needs {SHORTEST_SECRET} characters or more.")
    return found, place


@dataclass(frozen=True)
class Access:
    secret: str = field(repr=False)
    host: str = "127.0.0.1"  # the address listened on
    names: Collection[str] = ()  # by which else it may be reached, as through a proxy

    @property
    def is_private(self) -> bool:
        """Whether only this machine can reach it, so that reading needs no login."""
        return _is_loopback(self.host) and not self.names

    def knows_host(self, request: Request) -> bool:
        """A name that is not ours may be another site's, pointed at this machine. An address cannot be."""
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or name in [each.lower() for each in (self.host, *self.names)]:
            return True
        return not self.is_private and _address(name) is not None

    def accepts(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").strip().encode(errors="replace"), self.secret.encode(errors="replace"))


def is_cross_site(request: Request) -> bool:
    """Whether another site's page made this request. A link that the reader followed does not count."""
    headers = request.headers
    if request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document":
        return False
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    return "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host")


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None

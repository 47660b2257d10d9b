"""This module decides who may read the dashboard, and who may give commands."""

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

SHORTEST_SECRET = 16  # characters, enough that guessing is hopeless however fast the tries come


def find_secret(log: Path) -> tuple[str, str]:
    """Return the dashboard's secret, and the name of the environment variable or file that holds it.

    If the variable is not set, the secret is in a file beside the trade log. The first call creates that file with a
    random secret, readable only by its owner.
    """
    value = secret(DASHBOARD_SECRET)
    place = DASHBOARD_SECRET
    if not value:
        path = log.with_suffix(".secret")
        try:
            if not path.exists():
                with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(f"{secrets.token_urlsafe(18)}\n")
            value = path.read_text("utf-8").strip()
            place = str(path)
        except OSError as error:
            raise InputError(f"Cannot keep a secret in {path}: {error.strerror}. Set {DASHBOARD_SECRET}.") from None
    if len(value) < SHORTEST_SECRET:
        raise InputError(f"The secret in {place} is too short: it needs {SHORTEST_SECRET} characters or more.")
    return value, place


@dataclass(frozen=True)
class Access:
    """The dashboard's secret, and the addresses and host names at which it may be reached."""

    secret: str = field(repr=False)
    host: str = "127.0.0.1"  # the address listened on
    names: Collection[str] = ()  # other host names by which the dashboard may be reached, as through a proxy

    @property
    def is_private(self) -> bool:
        """Return whether only this machine can reach the dashboard, in which case reading needs no login."""
        return _is_loopback(self.host) and not self.names

    def knows_host(self, request: Request) -> bool:
        """Return whether the request's Host header is one that the dashboard answers to.

        This guards against DNS rebinding, in which another site points its own name at this machine. An IP address
        cannot be misused in that way, so any address is accepted unless the dashboard is private.
        """
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or name in [each.lower() for each in (self.host, *self.names)]:
            return True
        return not self.is_private and _parse_ip(name) is not None

    def accepts(self, given: str | None) -> bool:
        """Return whether `given` is the secret. The comparison takes constant time, so its timing reveals nothing."""
        return hmac.compare_digest((given or "").strip().encode(errors="replace"), self.secret.encode(errors="replace"))


def is_cross_site(request: Request) -> bool:
    """Return whether another site's page made this request. A link that the reader followed does not count."""
    headers = request.headers
    if request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document":
        return False
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    return "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host")


def _is_loopback(name: str) -> bool:
    """Return whether a host name or IP address always means this machine."""
    address = _parse_ip(name)
    return address.is_loopback if address else name == "localhost"


def _parse_ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return `name` as an IP address, or None if it is not one."""
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None

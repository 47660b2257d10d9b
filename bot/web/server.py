"""This module puts the dashboard's application on a socket."""

from typing import Any

from flask import Flask
from waitress.server import create_server

from sinnbot_runtime.errors import InputError


def listen(app: Flask, host: str, port: int) -> tuple[Any, int]:
    """Open a socket, and return a server that answers once its `run` is called, and the port that it got.

    Port 0 asks for any free port. The server answers one request at a time, because readers that overlapped could keep
    the trade log locked against the daemon for good.
    """
    try:
        server: Any = create_server(
            app, host=host, port=port, ipv6=":" in host, threads=1, max_request_body_size=100_000
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"Cannot listen on {host}: it is not an address.") from None
    addresses = getattr(server, "effective_listen", None)  # This exists only if `host` has several addresses.
    return server, int(addresses[0][1] if addresses else server.effective_port)

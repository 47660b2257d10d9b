"""`sinnbot paper serve` starts the live dashboard."""

import logging
import signal
from typing import Annotated

import typer

from bot.cli.output import say
from bot.cli.paper.options import CONFIG, ConfigFile, Db, log_path
from sinnbot_runtime.errors import InputError


def serve(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on. 0 takes any that is free.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Where to listen. If other machines can reach it, reading needs the secret too."
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Another host name for the dashboard. Reading then needs the secret. Repeatable."
        ),
    ] = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
) -> None:
    """Serve a live dashboard of the accounts, until stopped. It runs beside the daemon, and does not trade.

    \b
    Example:
      sinnbot paper serve --port 8080
    """
    from bot.paper.clock import Clock
    from bot.web.access import Access, find_secret
    from bot.web.app import create_app
    from bot.web.server import listen

    log = log_path(config, db)
    if not (log.is_file() or (db is None and config.is_file())):  # A daemon that is starting has only its config.
        raise InputError(f"There is no trade log at {log} yet. Run: sinnbot paper once")
    secret, place = find_secret(log)
    access = Access(secret, host, allow_host or ())
    server, number = listen(create_app(log, access, Clock()), host, port)
    say(f"The dashboard is at http://{f'[{host}]' if ':' in host else host}:{number}/")
    say(f"{'Commands' if access.is_private else 'Reading and commands'} need the secret in {place}.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request waits its turn.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The server takes this for a clean stop.
    server.run()

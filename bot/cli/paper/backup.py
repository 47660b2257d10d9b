"""`sinnbot paper backup` copies the trade log safely, even while the daemon runs."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, ConfigFile, Db, log_path
from sinnbot_runtime.errors import InputError


def backup(
    destination: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The copy. By default it goes beside the log.")
    ] = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
) -> None:
    """Write a checked copy of the trade log. It never overwrites a file.

    \b
    Example:
      sinnbot paper backup copy.db
    """
    from bot.paper.clock import Clock
    from bot.paper.store.journal import back_up

    log = log_path(config, db)
    if destination is None or destination.is_dir():
        destination = (destination or log.parent) / f"{log.stem}-{Clock().now():%Y%m%dT%H%M%S}.db"
    if destination.exists():
        raise InputError(f"{destination} already exists. Name a new file.")
    back_up(log, destination)
    show(f"Wrote {destination}")

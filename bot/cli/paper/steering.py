"""The commands that act on a trade log. They work while the daemon runs."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, visiting
from sinnbot_runtime.errors import InputError


def pause(account: Account = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Make no new orders, and take back those whose open has not come. Holdings and stops stay.

    \b
    Example:
      sinnbot paper pause --account neural
    """
    _command("pause", account, config, db)


def resume(account: Account = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Trade again after a pause, a flatten or a drawdown halt.

    \b
    Example:
      sinnbot paper resume
    """
    _command("resume", account, config, db)


def flatten(account: Account = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Close every position at the next open, and stay in cash until resumed.

    \b
    Example:
      sinnbot paper flatten --account rise-fall
    """
    _command("flatten", account, config, db)


def backup(
    destination: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default, beside the log and named after the time.")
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

    with visiting(config, db) as journal:
        if destination is None or destination.is_dir():
            destination = (destination or journal.path.parent) / f"{journal.path.stem}-{Clock().now():%Y%m%dT%H%M%S}.db"
        if destination.exists():
            raise InputError(f"{destination} already exists. Name a new file.")
        destination.parent.mkdir(parents=True, exist_ok=True)
        journal.back_up(destination)
    show(f"Wrote {destination}")


def _command(command: str, account: str | None, config: Path, db: Path | None) -> None:
    from bot.paper.clock import Clock
    from bot.paper.views import leave_command

    with visiting(config, db) as journal:
        names = leave_command(journal, command, Clock().now(), account)
        when = (
            "The daemon acts on it now." if journal.has_owner() else "The next `paper once` or `paper run` acts on it."
        )
    show(f"Recorded {command} for {', '.join(names)}. {when}")

"""`pause`, `resume` and `flatten`. They work while the daemon runs."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, log_path

Symbol = Annotated[str | None, typer.Option("--symbol", metavar="SYMBOL", help="Only this symbol.")]


def pause(account: Account = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Make no new orders, and take back those whose open has not come. Holdings and stops stay.

    \b
    Example:
      sinnbot paper pause --account neural
    """
    _command("pause", account, config, db)


def resume(account: Account = None, symbol: Symbol = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Trade again after a pause, a flatten or a drawdown halt.

    \b
    Example:
      sinnbot paper resume
    """
    _command("resume", account, config, db, symbol)


def flatten(account: Account = None, symbol: Symbol = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Close every position, or one, at the next open, and stay out until resumed.

    \b
    Example:
      sinnbot paper flatten --account rise-fall
    """
    _command("flatten", account, config, db, symbol)


def _command(command: str, account: str | None, config: Path, db: Path | None, symbol: str | None = None) -> None:
    from bot.paper.clock import Clock
    from bot.paper.commands import leave_command
    from bot.paper.store.journal import Journal

    with Journal.amending(log_path(config, db)) as journal:
        names = leave_command(journal, command, Clock().now(), account, symbol)
        when = (
            "The daemon acts on it now." if journal.has_owner() else "The next `paper once` or `paper run` acts on it."
        )
    what = f"{command} {symbol}" if symbol else command
    show(f"Recorded {what} for {', '.join(names)}. {when}")

"""`pause`, `resume`, `flatten` and `deposit`. They work while the daemon runs."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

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


def deposit(
    amount: Annotated[float, typer.Argument(metavar="AMOUNT", help="The sum, for each account.")],
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take it out instead.")] = False,
    account: Account = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
) -> None:
    """Pay money into each account, or one. It arrives at the next close, and counts as no profit.

    \b
    Example:
      sinnbot paper deposit 5000 --account hold
    """
    from bot.paper.commands import leave_deposit
    from bot.report.decisions import describe_deposit

    paid = -amount if withdraw else amount
    _leave(describe_deposit(paid), config, db, lambda journal, now: leave_deposit(journal, paid, now, account))


def _command(command: str, account: str | None, config: Path, db: Path | None, symbol: str | None = None) -> None:
    from bot.paper.commands import leave_command

    what = f"{command} {symbol}" if symbol else command
    _leave(what, config, db, lambda journal, now: leave_command(journal, command, now, account, symbol))


def _leave(what: str, config: Path, db: Path | None, write: Callable[[Any, datetime], list[str]]) -> None:
    from bot.paper.clock import Clock
    from bot.paper.store.journal import Journal
    from bot.report.decisions import command_recorded

    with Journal.amending(log_path(config, db)) as journal:
        names = write(journal, Clock().now())
        show(command_recorded(what, names, journal.has_owner()))

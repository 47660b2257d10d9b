"""These are the commands `pause`, `resume`, `flatten` and `deposit`, which also work while the daemon runs."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, Symbol, log_path


def pause(account: Account = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Make no new orders, and take back those whose open has not come. Holdings and stops stay.

    \b
    Example:
      sinnbot paper pause --account neural
    """
    _command("pause", account, config, db)


def resume(account: Account = None, symbol: Symbol = None, config: ConfigFile = CONFIG, db: Db = None) -> None:
    """Lift one thing: the pause, or else the flatten or the drawdown halt. A flattened symbol needs --symbol.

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
    amount: Annotated[float, typer.Argument(metavar="AMOUNT", help="The sum to pay into each account.")],
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the sum out instead.")] = False,
    account: Account = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
) -> None:
    """Pay money into each account, or one. It arrives at the next close, and counts as no profit.

    \b
    Example:
      sinnbot paper deposit 5000 --account hold
    """
    _command("deposit", account, config, db, amount=-amount if withdraw else amount)


def _command(
    word: str,
    account: str | None,
    config: Path,
    db: Path | None,
    symbol: str | None = None,
    amount: float | None = None,
) -> None:
    """Write a command to the trade log for the daemon to obey, and tell the user when it will take effect."""
    from bot.paper.clock import Clock
    from bot.paper.commands import leave_command, still_in_force
    from bot.paper.store.journal import Journal
    from bot.report.decisions import command_recorded

    with Journal.amending(log_path(config, db)) as journal:
        names = leave_command(journal, word, Clock().now(), account, symbol, amount)
        show(command_recorded(word, symbol, amount, names, journal.has_owner()))
        if word == "resume":
            for line in still_in_force(journal, names):
                show(line)

"""`pause`, `resume` and `flatten`. They work while the daemon runs."""

from pathlib import Path

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, log_path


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


def _command(command: str, account: str | None, config: Path, db: Path | None) -> None:
    from bot.paper.clock import Clock
    from bot.paper.commands import leave_command
    from bot.paper.store.journal import Journal

    with Journal.amending(log_path(config, db)) as journal:
        names = leave_command(journal, command, Clock().now(), account)
        when = (
            "The daemon acts on it now." if journal.has_owner() else "The next `paper once` or `paper run` acts on it."
        )
    show(f"Recorded {command} for {', '.join(names)}. {when}")

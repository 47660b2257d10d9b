"""This module judges whether the daemon is doing its job, from what it last recorded and from the clock.

A daemon that cannot write its log cannot say so there. So it also keeps a pulse: the time of an empty file beside
the log, which can be set on a full disk too.
"""

import contextlib
import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Health

LONGEST_SILENCE = 120.0  # A daemon whose pulse is older than this many seconds has missed two ticks.


def account_subject(name: str) -> str:
    """Return the key under which a failure of the account `name` is listed among the problems."""
    return f"account {name}"


def warm_up_subject(name: str) -> str:
    """Return the key under which the problems list that the account `name` is waiting for more history."""
    return f"warming up: account {name}"


def set_pulse(log: Path, now: datetime | None) -> None:
    """Show that the daemon is alive, by setting the time of the pulse file beside the trade log at `log`.

    With None the time is set to 0, which means that the log cannot be written.
    """
    seconds = now.timestamp() if now else 0.0
    with contextlib.suppress(OSError):  # The pulse then grows old, which is reported too.
        _pulse_file(log).touch()
        os.utime(_pulse_file(log), (seconds, seconds))


def current_health(journal: Journal, now: datetime) -> Health:
    """Return the daemon's recorded health, with what it cannot report itself: a death, a hang or a full disk."""
    health = journal.outbox.health()
    pulse = _pulse(journal.path)
    problems = dict(health.problems)
    if pulse == 0:
        problems["log"] = "The daemon cannot write this log: the disk is full, or the file is locked or was replaced."
    if health.running and not journal.has_owner():
        problems["daemon"] = f"The daemon died without a clean stop. Its last run was at {health.last_run}."
        return health._replace(running=False, problems=problems)
    is_silent = health.running and pulse and now.timestamp() - pulse > LONGEST_SILENCE
    if is_silent or (health.overdue_at and instant(now) > health.overdue_at):
        problems["daemon"] = f"Nothing has run since {health.last_run}."
    return health._replace(problems=problems)


def is_healthy(journal: Journal, problems: Mapping[str, str]) -> bool:
    """Return whether none of the problems needs the user. An account that lacks history only needs time."""
    return problems.keys() <= {warm_up_subject(account.name) for account in journal.accounts()}


def _pulse(log: Path) -> float | None:
    """Return the Unix time that the daemon last gave the pulse file beside the trade log, or None if it never did."""
    try:
        return _pulse_file(log).stat().st_mtime
    except OSError:
        return None


def _pulse_file(log: Path) -> Path:
    """Return the path of the empty file whose time shows that the daemon on this trade log is alive."""
    return Path(f"{log.resolve()}.pulse")

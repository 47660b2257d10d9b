"""Whether the daemon is doing its job, as it last wrote down and as the clock now judges.

A daemon that cannot write its log cannot say so there. So it also keeps a pulse: the time of an empty file beside
the log, which can be set on a full disk too.
"""

import contextlib
import os
from datetime import datetime
from pathlib import Path

from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Health

WARMING_UP = "warming up:"  # begins the subject of a problem that only time will mend
LONGEST_SILENCE = 120.0  # seconds: two ticks


def set_pulse(log: Path, now: datetime | None) -> None:
    """None says that the log cannot be written."""
    seconds = now.timestamp() if now else 0.0
    with contextlib.suppress(OSError):  # then the pulse grows old, which says the same
        _pulse_file(log).touch()
        os.utime(_pulse_file(log), (seconds, seconds))


def current_health(journal: Journal, now: datetime) -> Health:
    """With the problems that a daemon cannot report of itself."""
    health, pulse = journal.outbox.health(), _pulse(journal.path)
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


def is_healthy(health: Health) -> bool:
    return all(subject.startswith(WARMING_UP) for subject in health.problems)


def _pulse(log: Path) -> float | None:
    try:
        return _pulse_file(log).stat().st_mtime
    except OSError:
        return None


def _pulse_file(log: Path) -> Path:
    return Path(f"{log.resolve()}.pulse")

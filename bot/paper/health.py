"""Whether the daemon is doing its job, as it last wrote down and as the clock now judges."""

from datetime import datetime

from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Health

WARMING_UP = "warming up:"  # begins the subject of a problem that only time will mend


def current_health(journal: Journal, now: datetime) -> Health:
    """With the problems that a daemon cannot report of itself."""
    health = journal.outbox.health()
    if health.running and not journal.has_owner():
        lapse = f"The daemon died without a clean stop. Its last run was at {health.last_run}."
        return health._replace(running=False, problems={**health.problems, "daemon": lapse})
    if health.overdue_at and instant(now) > health.overdue_at:
        return health._replace(problems={**health.problems, "daemon": f"Nothing has run since {health.last_run}."})
    return health


def is_healthy(health: Health) -> bool:
    return all(subject.startswith(WARMING_UP) for subject in health.problems)

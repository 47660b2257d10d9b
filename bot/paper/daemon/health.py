"""Whether the daemon is doing its job, as it last wrote down and as the clock now judges."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from bot.paper.clock import instant
from bot.paper.store.journal import Journal

WARMING_UP = "warming up:"  # begins the subject of a problem that only time will mend


class Health(NamedTuple):
    last_run: str | None = None
    next_run: str | None = None  # when the next bar is due, on a live feed
    overdue_at: str | None = None
    running: bool = False
    problems: Mapping[str, str] = {}  # by subject
    announced: Mapping[str, int | str] = {}  # how far the alerts have got through each table

    @classmethod
    def read(cls, journal: Journal) -> "Health":
        if (row := journal.row(f"SELECT {', '.join(cls._fields)} FROM health")) is None:
            return cls()
        return cls._make((*row[:3], bool(row.running), json.loads(row.problems), json.loads(row.announced)))

    def write(self, journal: Journal) -> None:
        texts = {"problems": json.dumps(self.problems), "announced": json.dumps(self.announced)}
        journal.add("health", [{"id": 1, **self._asdict(), **texts}], "REPLACE")

    def judged(self, journal: Journal, now: datetime) -> "Health":
        """With the problems that a daemon cannot report of itself."""
        if self.running and not journal.has_owner():
            lapse = f"The daemon died without a clean stop. Its last run was at {self.last_run}."
            return self._replace(running=False, problems={**self.problems, "daemon": lapse})
        if self.overdue_at and instant(now) > self.overdue_at:
            return self._replace(problems={**self.problems, "daemon": f"Nothing has run since {self.last_run}."})
        return self

    @property
    def is_good(self) -> bool:
        return all(subject.startswith(WARMING_UP) for subject in self.problems)

"""The tick: take in new bars, then bring each account up to them. Running it again does nothing more."""

import contextlib
import logging
import math
import sqlite3
from collections.abc import Iterator, Sequence

from sqlalchemy.exc import DBAPIError

from bot.paper.brokers.interface import BrokerError
from bot.paper.clock import Clock, instant, stamp
from bot.paper.daemon.health import WARMING_UP
from bot.paper.feed.ingest import Intake
from bot.paper.feed.sources import Feed
from bot.paper.secrets import redact
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from bot.paper.trader import Trader, WarmingUp
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

LOG_ERRORS = (DBAPIError, sqlite3.Error)


class Desk:
    def __init__(self, journal: Journal, feed: Feed, traders: Sequence[Trader], clock: Clock) -> None:
        self.journal, self.feed, self.traders, self.clock = journal, feed, traders, clock
        self.archive = Archive(journal)

    def tick(self) -> dict[str, str]:
        """Returns what is wrong, by subject. Only a failure of the log itself is raised."""
        problems: dict[str, str] = {}
        intake = Intake()
        with _noted(problems, "feed"):
            intake = self.feed.deliver(self.archive.bars)
        if intake.new and (bars := self.archive.bars):
            for trader in self.traders:
                with _noted(problems, f"account {trader.name}"):
                    trader.obey(bars)
        with _noted(problems, "feed"):
            self._keep(intake)
        if bars := self.archive.bars:
            problems = self.feed.problems(bars) | intake.problems | problems
            for trader in self.traders:
                with _noted(problems, f"account {trader.name}"):
                    trader.advance(bars)
        return {subject: redact(text) for subject, text in problems.items()}

    def _keep(self, intake: Intake) -> None:
        at = instant(self.clock.now())
        revisions = [
            {"symbol": symbol, "time": stamp(each.time), "field": each.field, "detail": str(each), "at": at}
            | {name: None if math.isnan(value) else value for name, value in (("was", each.was), ("now", each.now))}
            for symbol, found in intake.revisions.items()
            for each in found
        ]
        self.journal.add("revisions", revisions, "IGNORE")
        if intake.new:
            self.archive.add(intake.new, at)


@contextlib.contextmanager
def _noted(problems: dict[str, str], subject: str) -> Iterator[None]:
    """One account's failure, or the feed's, must not stop the rest."""
    try:
        yield
    except LOG_ERRORS:
        raise
    except WarmingUp as error:
        problems[f"{WARMING_UP} {subject}"] = str(error)
    except (InputError, BrokerError) as error:
        problems[subject] = str(error)
    except Exception as error:
        log.exception("%s failed", subject)
        problems[subject] = f"{type(error).__name__}: {error}"

"""The tick: take in new bars, then bring each account up to them. Running it again does nothing more."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from bot.paper.brokers.interface import BrokerError
from bot.paper.clock import Clock, instant
from bot.paper.feed.interface import Feed, Update
from bot.paper.health import WARMING_UP
from bot.paper.secrets import redact
from bot.paper.store.bars import Archive
from bot.paper.store.database import LOG_ERRORS
from bot.paper.store.journal import Journal
from bot.paper.trader import Trader, WarmingUp
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)


class Tick:
    def __init__(self, journal: Journal, feed: Feed, traders: Sequence[Trader], clock: Clock) -> None:
        self.journal, self.feed, self.traders, self.clock = journal, feed, traders, clock
        self.archive = Archive(journal)

    def run(self) -> dict[str, str]:
        """Returns what is wrong, by subject. Only a failure of the log itself is raised."""
        problems: dict[str, str] = {}
        update = Update()
        with _noted(problems, "feed"):
            update = self.feed.deliver(self.archive.bars)
        if update.new and (bars := self.archive.bars):
            for trader in self.traders:
                with _noted(problems, f"account {trader.name}"):
                    trader.apply_command(bars)
        with _noted(problems, "feed"):
            self._keep(update)
        if bars := self.archive.bars:
            problems = self.feed.problems(bars) | update.problems | problems
            for trader in self.traders:
                with _noted(problems, f"account {trader.name}"):
                    trader.advance(bars)
        for trader in self.traders:
            for symbol, how in trader.mismatches().items():
                problems[f"{symbol} in {trader.name}"] = f"No new order in {symbol} while {how}."
        return {subject: redact(text) for subject, text in problems.items()}

    def _keep(self, update: Update) -> None:
        at = instant(self.clock.now())
        self.archive.add_revisions(update.revisions, at)
        if update.new:
            self.archive.add(update.new, at)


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

"""One wake-up of the daemon: the tick, and then telling people about it."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from bot.paper.brokers.interface import BrokerSetup
from bot.paper.brokers.registry import BROKERS
from bot.paper.clock import Clock, instant
from bot.paper.config import Config
from bot.paper.daemon import alerts
from bot.paper.feed.sources import SourceFeed
from bot.paper.store.database import LOG_ERRORS, explained
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Health
from bot.paper.tick import Tick
from bot.paper.trader import Trader
from data.names import resolve
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

PageWriter = Callable[[Path, Journal], object]

LONGEST_TICK = timedelta(minutes=60)  # a first fit on many symbols is the slow one
LATEST_RUN = timedelta(hours=3)  # after a bar is due, when a timer does the waking


@dataclass
class Service:
    config: Config
    tick: Tick
    feed: SourceFeed
    notifier: alerts.Notifier
    write_page: PageWriter | None
    running: bool  # as a daemon, rather than once
    _page_shows: object = None
    _log_failure_sent: bool = False

    @property
    def journal(self) -> Journal:
        return self.tick.journal

    def wake(self) -> dict[str, str]:
        """Do whatever is due. Returns what is wrong, by subject."""
        try:
            problems = self.tick.run()
            self._report(problems)
            self._show()
            alerts.deliver(self.journal, self.notifier, instant(self.tick.clock.now()))
        except LOG_ERRORS as error:  # locked or full: this alert cannot be queued
            text = str(explained(self.journal.path, error))
            log.warning("%s", text)
            self._log_failure_sent = self._log_failure_sent or alerts.arrives(self.notifier, "Trading is held up", text)
            return {"log": text}
        self._log_failure_sent = False
        return problems

    def stop(self) -> None:
        self.running = False
        with contextlib.suppress(*LOG_ERRORS):
            self._report(dict(self.journal.outbox.health().problems))

    def _report(self, problems: dict[str, str]) -> None:
        now, journal = self.tick.clock.now(), self.journal
        at, due, overdue = instant(now), None, None
        if self.feed.is_live:
            due, overdue = instant(self.feed.next_bar_at()), instant(self.feed.next_bar_at() + LATEST_RUN)
        if self.running:
            overdue = instant(now + LONGEST_TICK)
        with journal.writing():
            before = journal.outbox.health()
            news, announced = alerts.announcements(journal, before.announced)
            new = [f"{subject}: {text}" for subject, text in problems.items() if subject not in before.problems]
            mended = [subject for subject in before.problems if subject not in problems]
            for title, lines in [*news, ("Problem", new), ("Recovered", mended)]:
                alerts.queue(journal, title, lines, at)
            journal.outbox.save_health(Health(at, due, overdue, self.running, problems, announced))
        for title, lines in news:
            for line in alerts.shortened(lines):
                log.info("%s: %s", title, line)
        for line in new:
            log.warning("%s", line)
        for subject in mended:
            log.info("Recovered: %s", subject)

    def _show(self) -> None:
        states = self.journal.progress()
        shows = states, self.journal.outbox.health().problems
        if self.write_page and self.config.page and states and shows != self._page_shows:
            try:
                self.config.page.parent.mkdir(parents=True, exist_ok=True)
                self.write_page(self.config.page, self.journal)
            except Exception as error:
                log.error("Could not write %s: %s", self.config.page, error)
            self._page_shows = shows


@contextlib.contextmanager
def serving(
    config: Config,
    clock: Clock,
    write_page: PageWriter | None = None,
    *,
    running: bool = False,
    notifier: alerts.Notifier | None = None,
    session: Any = None,
) -> Iterator[Service]:
    """Take charge of the config's log. `session` is the HTTP session for Yahoo."""
    notifier = notifier or alerts.apprise_notifier()
    setups = {
        name: BrokerSetup(settings.rules, config.calendar, clock, config.alpaca_url)
        for name, settings in config.accounts.items()
    }
    for name, settings in config.accounts.items():
        try:
            BROKERS[settings.broker].check(setups[name])
        except InputError as error:
            raise InputError(f"accounts.{name}: {error}") from None
    if not config.log.exists():  # later, a missing file must not stop the other symbols
        for source in config.sources:
            if isinstance(source, Path) and not source.exists():
                resolve(source)  # raises, with a suggestion
    with Journal.owning(config.log) as journal:
        if journal.remember("id", f"sinnbot-{uuid.uuid4().hex[:8]}").startswith("replay"):
            raise InputError(f"{config.log} holds a replay, not a daemon's accounts. Move it away.")
        feed, traders = SourceFeed(config, journal, clock, running, session), []
        for name, settings in config.accounts.items():
            broker = BROKERS[settings.broker].connect(setups[name], journal)
            traders.append(Trader(name, settings, broker, journal, feed, clock))
            traders[-1].refuse_changes()
        yield Service(config, Tick(journal, feed, traders, clock), feed, notifier, write_page, running)

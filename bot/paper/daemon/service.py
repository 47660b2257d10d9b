"""One wake-up of the daemon: the tick, and then telling people about it."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from bot.paper.brokers.alpaca import Alpaca, check_rules
from bot.paper.brokers.alpaca_api import AlpacaApi
from bot.paper.brokers.built_in import BuiltIn
from bot.paper.brokers.interface import Broker
from bot.paper.clock import Clock, instant
from bot.paper.config import Config
from bot.paper.daemon import alerts
from bot.paper.daemon.health import Health
from bot.paper.feed.sources import Sources
from bot.paper.store.journal import Journal, explained
from bot.paper.tick import LOG_ERRORS, Desk
from bot.paper.trader import DISPUTED, Trader
from data.names import resolve
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

PageWriter = Callable[[Path, Journal], object]

LONGEST_TICK = timedelta(minutes=60)  # a first fit on many symbols is the slow one
LATEST_RUN = timedelta(hours=3)  # after a bar is due, when a timer does the waking


@dataclass
class Service:
    config: Config
    desk: Desk
    feed: Sources
    notifier: alerts.Notifier
    write_page: PageWriter | None
    running: bool  # as a daemon, rather than once
    _page_shows: object = None
    _log_failure_sent: bool = False

    @property
    def journal(self) -> Journal:
        return self.desk.journal

    def wake(self) -> dict[str, str]:
        """Do whatever is due. Returns what is wrong, by subject."""
        try:
            problems = self.desk.tick() | self._disputes()
            self._report(problems)
            self._show()
            alerts.deliver(self.journal, self.notifier, instant(self.desk.clock.now()))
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
            self._report(dict(Health.read(self.journal).problems))

    def _disputes(self) -> dict[str, str]:
        query = "SELECT account, symbol, frozen FROM states JOIN targets USING (decision_id) WHERE frozen LIKE :start"
        return {
            f"{row.symbol} in {row.account}": f"No new order in {row.symbol} while {row.frozen}."
            for row in self.journal.rows(query, start=f"{DISPUTED}%")
        }

    def _report(self, problems: dict[str, str]) -> None:
        now, journal = self.desk.clock.now(), self.journal
        at, due, overdue = instant(now), None, None
        if self.feed.is_live:
            due, overdue = instant(self.feed.next_bar_at()), instant(self.feed.next_bar_at() + LATEST_RUN)
        if self.running:
            overdue = instant(now + LONGEST_TICK)
        with journal.writing():
            before = Health.read(journal)
            last = journal.value("SELECT coalesce(max(id), 0) FROM alerts")
            announced = alerts.announce(journal, before.announced, at)
            news = journal.rows("SELECT * FROM alerts WHERE id > :last", last=last)
            new = [f"{subject}: {text}" for subject, text in problems.items() if subject not in before.problems]
            mended = [subject for subject in before.problems if subject not in problems]
            alerts.queue(journal, "Problem", new, at)
            alerts.queue(journal, "Recovered", mended, at)
            Health(at, due, overdue, self.running, problems, announced).write(journal)
        for alert in news:
            for line in alert.body.splitlines():
                log.info("%s: %s", alert.title, line)
        for line in new:
            log.warning("%s", line)
        for subject in mended:
            log.info("Recovered: %s", subject)

    def _show(self) -> None:
        states = self.journal.rows("SELECT time, decision_id FROM states")
        shows = states, Health.read(self.journal).problems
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
    notifier, api = notifier or alerts.apprise_notifier(), _alpaca_api(config, clock)
    if not config.log.exists():  # later, a missing file must not stop the other symbols
        for source in config.sources:
            if isinstance(source, Path) and not source.exists():
                resolve(source)  # raises, with a suggestion
    with Journal.owning(config.log) as journal:
        if journal.remember("id", f"sinnbot-{uuid.uuid4().hex[:8]}").startswith("replay"):
            raise InputError(f"{config.log} holds a replay, not a daemon's accounts. Move it away.")
        feed, traders = Sources(config, journal, clock, running, session), []
        for name, settings in config.accounts.items():
            broker: Broker = BuiltIn()
            if api and settings.broker == "alpaca":
                broker = Alpaca(api, journal, settings.rules, config.calendar, clock)
            traders.append(Trader(name, settings, broker, journal, feed, clock))
            traders[-1].refuse_changes()
        yield Service(config, Desk(journal, feed, traders, clock), feed, notifier, write_page, running)


def _alpaca_api(config: Config, clock: Clock) -> AlpacaApi | None:
    for name, settings in config.accounts.items():
        if settings.broker == "alpaca":
            check_rules(name, settings.rules)
            return AlpacaApi(config.alpaca_url, clock)
    return None

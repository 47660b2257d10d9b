"""One wake-up of the daemon: a look at the config, the tick, and then telling people about it."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from bot.paper.background import Background
from bot.paper.brokers.interface import BrokerSetup
from bot.paper.brokers.registry import BROKERS
from bot.paper.clock import Clock, instant
from bot.paper.commands import stopped_since
from bot.paper.config.reading import Config, read_config, with_keys
from bot.paper.daemon import alerts
from bot.paper.daemon.lull import Inputs
from bot.paper.feed.fetcher import state_of
from bot.paper.feed.sources import SourceFeed
from bot.paper.health import is_healthy, set_pulse
from bot.paper.planner import Planner
from bot.paper.secrets import redact
from bot.paper.store.database import LogError, ReplacedError, explained
from bot.paper.store.journal import Journal, log_beside
from bot.paper.store.outbox import shortened
from bot.paper.store.rows import Health, Lull
from bot.paper.tick import Tick
from bot.paper.trader import Trader
from data.bars import Bars
from data.readers.files.names import resolve
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

PageWriter = Callable[[Path, Journal, Bars | None, datetime], object]

LONGEST_TICK = timedelta(minutes=60)  # a first fit on many symbols is the slow one
LATEST_RUN = timedelta(hours=3)  # after a bar is due, when a timer does the waking
PAGE_PAUSE = timedelta(minutes=15)  # the page draws all of history, so it does not follow each intraday bar
UNDELIVERED = {
    "alerts": "Alerts cannot be delivered. They are kept, and tried again on each tick.",
    "heartbeat": "The heartbeat URL does not answer.",
}


@dataclass
class Service:
    config: Config
    journal: Journal
    clock: Clock
    notifier: alerts.Notifier
    write_page: PageWriter | None
    running: bool  # as a daemon, rather than once
    session: Any = None
    stopping: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._heartbeat_url = alerts.heartbeat_url()
        self._page_shows: object = None
        self._page_written: tuple[datetime, list[Any]] | None = None  # when, and how far the accounts were
        self._log_failure_sent = False
        self._last_run = ""
        self._pulsed: datetime | None = None
        self._file = _identity(self.journal.path)
        self._config_read, self._should_retry = self.config_state(), False
        self._config_problems: dict[str, str] = {}
        # A daemon that refused to start would only be started again, and the other accounts would stand still.
        self._configure(self.config, tolerant=self.running)

    def config_state(self) -> list[object]:
        """Differs whenever the config or a strategy's file has been written."""
        return [state_of(path) for path in self.config.files()]

    def wake(self) -> dict[str, str]:
        """Do whatever is due. Returns what is wrong, by subject."""
        try:
            self._refuse_another_log()
            self._reload()
            self._stop_and_start_accounts()
            inputs = Inputs(self.config, self.feed, self.journal, self.running, self.clock.now())
            lull = inputs.lull()
            problems = self._idle(lull) if lull else self._work(inputs)
        except LogError as error:  # locked, full or replaced: this alert cannot be queued
            text = str(explained(self.journal.path, error))
            log.warning("%s", text)
            set_pulse(self.journal.path, None)
            self._log_failure_sent = self._log_failure_sent or alerts.arrives(self.notifier, "Trading is held up", text)
            return {"log": text}
        self._log_failure_sent = False
        return problems

    def stop(self) -> None:
        self.running = False
        with contextlib.suppress(LogError):
            self._refuse_another_log()
            health = self.journal.outbox.health()
            self._report(dict(health.problems), health.next_run)

    def _work(self, inputs: Inputs) -> dict[str, str]:
        found = {subject: with_keys(text) for subject, text in self.tick.run().items()}
        problems = self._tell(found, instant(self.feed.next_bar_at(self.clock.now())) if self.feed.is_live else None)
        inputs.begin_lull(self.tick, found)
        return problems

    def _idle(self, lull: Lull) -> dict[str, str]:
        """Only check the orders at outside brokers. The status page was written before the lull began."""
        if self._page_shows is None and self.config.page and self.config.page.exists():
            self._page_shows = self.journal.progress(), self.journal.last_word(), lull.problems, self.config.page
        return self._tell({**lull.problems, **self.tick.mind_orders()}, lull.next_run)

    def _tell(self, found: dict[str, str], next_run: str | None) -> dict[str, str]:
        """Let people know how a tick went. Returns its problems, with the daemon's own."""
        problems = found | self._refusals | self._config_problems
        self._report(problems, next_run)
        set_pulse(self.journal.path, self.clock.now())
        problems |= self._deliver(problems)
        self._show()
        return problems

    def _configure(self, config: Config, tolerant: bool) -> None:
        """All of it, or nothing. If `tolerant`, an account that cannot be set up is left out, as a problem."""
        feed = SourceFeed(config, self.journal, self.clock, self.session, self._keep_going, self.running)
        traders, refusals = [], {}
        for name, settings in config.accounts.items():
            try:
                broker = BROKERS[settings.broker].connect(_checked_setup(config, name, self.clock), self.journal)
                planner = Planner(settings.strategy, config.strategy_seconds, self._keep_going)
                trader = Trader(name, settings, broker, self.journal, feed, self.clock, planner)
                trader.refuse_changes()
            except InputError as error:
                if not tolerant:
                    raise
                refusals[f"account {name}"] = str(error)
            else:
                traders.append(trader)
        self.config = config
        self.feed = feed
        self.tick = Tick(self.journal, feed, traders, self.clock)
        self._refusals = refusals

    def _reload(self) -> None:
        # One that was refused is read again: the mistake may have been a file that was missing.
        is_changed = self.config_state() != self._config_read
        if not (is_changed or self._should_retry):
            return
        self._config_read, self._should_retry = self.config_state(), False
        reading = Background(lambda: read_config(self.config.path))  # which runs the strategies' files
        try:
            if not reading.wait(self.config.strategy_seconds, self._keep_going):
                raise InputError("A strategy's file has not finished loading.")
            self._should_retry = True
            config = reading.result()
            _refuse_missing([source for source in config.sources if source not in self.config.sources])
            self.feed.flush()
            self._configure(config, tolerant=bool(self._refusals))
        except InputError as error:
            self._config_problems = {"config": f"The change was refused, and the last good config stands. {error}"}
        else:
            self._config_problems, self._should_retry = {}, False
            log.info("Read %s again", config.path)

    def _stop_and_start_accounts(self) -> None:
        """Stop the accounts that have left the config, and start those that have come back to it."""
        for account in self.journal.accounts():
            is_wanted = account.name in self.config.accounts
            if is_wanted == bool(stopped_since(account.commands())):
                account.add_command("start" if is_wanted else "stop", instant(self.clock.now()))

    def _refuse_another_log(self) -> None:
        """Refuse a file that was put in the log's place, because the bars in memory would not match it."""
        if _identity(self.journal.path) != self._file or (self.journal.outbox.health().last_run or "") < self._last_run:
            raise ReplacedError("it was moved or replaced while in use. Restart the daemon")

    def _keep_going(self) -> bool:
        """Called again and again during work that is slow for good reason."""
        if (now := self.clock.now()).replace(microsecond=0) != self._pulsed:
            set_pulse(self.journal.path, now)
            self._pulsed = now.replace(microsecond=0)
        return not self.stopping.is_set()

    def _deliver(self, problems: dict[str, str]) -> dict[str, str]:
        """Send the alerts, and the heartbeat if all is well. Returns what could not be sent."""
        failed = []
        if not alerts.deliver(self.journal, self.notifier, self.clock.now()):
            failed.append("alerts")
        is_well = not failed and is_healthy(Health(problems=problems))
        if is_well and self._heartbeat_url and not alerts.send_heartbeat(self._heartbeat_url):
            failed.append("heartbeat")
        undelivered, health = {subject: UNDELIVERED[subject] for subject in failed}, self.journal.outbox.health()
        if health.problems != problems | undelivered:
            self.journal.outbox.save_health(health._replace(problems=problems | undelivered))
        return undelivered

    def _report(self, problems: dict[str, str], due: str | None) -> None:
        now, journal = self.clock.now(), self.journal
        at = instant(now)
        overdue = close = None
        if self.running:
            overdue = instant(now + LONGEST_TICK)
        elif due:
            overdue = instant(datetime.fromisoformat(due) + LATEST_RUN)
        if self.config.minutes and (bars := self.tick.archive.bars):
            close = self.feed.newest_close(bars)
        with journal.writing():
            before = journal.outbox.health()
            news, announced = alerts.announcements(journal, before.announced, close)
            # These stand until the next attempt to deliver.
            problems = problems | {name: text for name, text in before.problems.items() if name in UNDELIVERED}
            new = [f"{subject}: {text}" for subject, text in problems.items() if subject not in before.problems]
            mended = [subject for subject in before.problems if subject not in problems]
            for title, lines in [*news, ("Problem", new), ("Recovered", mended)]:
                journal.outbox.add_alert(title, lines, at)
            journal.outbox.save_health(Health(at, due, overdue, self.running, problems, announced))
        self._last_run = at
        for title, lines in news:
            for line in shortened(lines):
                log.info("%s: %s", title, line)
        for line in new:
            log.warning("%s", line)
        for subject in mended:
            log.info("Recovered: %s", subject)

    def _show(self) -> None:
        states = self.journal.progress()
        if self.config.minutes and self._page_written and self.clock.now() < self._page_written[0] + PAGE_PAUSE:
            states = self._page_written[1]
        shows = states, self.journal.last_word(), self.journal.outbox.health().problems, self.config.page
        if self.write_page and self.config.page and states and shows != self._page_shows:
            try:
                self.config.page.parent.mkdir(parents=True, exist_ok=True)
                self.write_page(self.config.page, self.journal, self.tick.archive.bars, self.clock.now())
            except Exception as error:
                log.error("Could not write %s: %s", self.config.page, error)
            self._page_shows, self._page_written = shows, (self.clock.now(), states)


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
    if not config.log.exists():  # later, one mistake must not stop all else
        for name in config.accounts:
            _checked_setup(config, name, clock)
        _refuse_missing(config.sources)
    with Journal.owning(config.log, _refuse_a_replay) as journal:
        journal.remember("id", f"sinnbot-{uuid.uuid4().hex[:8]}")
        try:
            service = Service(config, journal, clock, notifier, write_page, running, session)
        except InputError as error:
            _report_refusal(journal, error, clock, notifier)
            raise
        yield service
        service.feed.flush()


def report_unreadable(config: Path, error: InputError, clock: Clock) -> None:
    """In the config's log, if it has one that no daemon holds. Under a timer, nobody sees the error itself."""
    if log_beside(config).exists():
        with contextlib.suppress(InputError, LogError), Journal.owning(log_beside(config), _refuse_a_replay) as journal:
            _report_refusal(journal, error, clock)


def _report_refusal(journal: Journal, error: InputError, clock: Clock, notifier: alerts.Notifier | None = None) -> None:
    """Queue and send an alert about a refused config, which stays a problem until the next tick."""
    text = redact(f"Nothing is traded until this is mended. {error}")
    with journal.writing():
        health = journal.outbox.health()
        if health.problems.get("config") != text:
            journal.outbox.add_alert("Problem", [f"config: {text}"], instant(clock.now()))
            journal.outbox.save_health(health._replace(problems={**health.problems, "config": text}))
    alerts.deliver(journal, notifier or alerts.apprise_notifier(), clock.now())


def _checked_setup(config: Config, name: str, clock: Clock) -> BrokerSetup:
    settings = config.accounts[name]
    setup = BrokerSetup(settings.rules, config.calendar, clock, config.alpaca_url, config.minutes)
    try:
        BROKERS[settings.broker].check(setup)
    except InputError as error:
        raise InputError(f"accounts.{name}: {error}") from None
    return setup


def _refuse_a_replay(journal: Journal) -> None:
    if journal.is_replay():
        raise InputError(f"{journal.path} holds a replay, not a daemon's accounts. Move it away.")


def _refuse_missing(sources: list[Path | str]) -> None:
    for source in sources:
        if isinstance(source, Path) and not source.exists():
            resolve(source)  # raises, with a suggestion


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        return (stat := path.stat()).st_dev, stat.st_ino
    except OSError:
        return None

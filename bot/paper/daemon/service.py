"""One wake-up of the daemon reads a changed config, runs the tick, and then updates the health, alerts and page."""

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
from bot.paper.daemon.idle import TickInputs
from bot.paper.daemon.ranges import watch_range
from bot.paper.feed.fetcher import state_of
from bot.paper.feed.sources import SourceFeed
from bot.paper.health import account_subject, is_healthy, set_pulse
from bot.paper.planner import Planner
from bot.paper.secrets import redact
from bot.paper.store.database import LogError, ReplacedError, explained
from bot.paper.store.journal import Journal, log_beside
from bot.paper.store.outbox import shortened
from bot.paper.store.rows import Health
from bot.paper.tick import Tick
from bot.paper.trader import Trader
from data.bars import Bars
from data.readers.files.names import resolve
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

PageWriter = Callable[[Path, Journal, Bars | None, datetime], object]

LONGEST_TICK = timedelta(minutes=60)  # The slowest tick is the one that first fits a network to many symbols.
LATEST_RUN = timedelta(hours=3)  # A run of `paper once` is overdue this long after a bar was due.
PAGE_PAUSE = timedelta(minutes=15)  # The page is slow to draw, so it follows intraday bars only this often.
UNDELIVERED = {
    "alerts": "Alerts cannot be delivered. They are kept, and tried again on each tick.",
    "heartbeat": "The heartbeat URL does not answer.",
}


@dataclass
class Service:
    """The daemon between ticks: its config, its open trade log and its traders. Get one from `serving`."""

    config: Config
    journal: Journal
    clock: Clock
    notifier: alerts.Notifier
    write_page: PageWriter | None
    running: bool  # whether this is `paper run` and not `paper once`
    session: Any = None  # the HTTP session for Yahoo
    stopping: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._heartbeat_url = alerts.heartbeat_url()
        self._page_contents: object = None  # what the status page was last drawn from
        self._page_progress: list[Any] = []  # how far the accounts were then
        self._page_due = self.clock.now()  # when the page next follows the accounts' progress
        self._log_failure_sent = False
        self._last_run = ""
        self._pulsed: datetime | None = None
        self._file = _file_identity(self.journal.path)
        self._config_read = self.config_state()
        self._should_retry = False
        # A daemon that refused to start would only be started again, and the other accounts would stand still.
        self._configure(self.config, tolerant=self.running)

    def config_state(self) -> list[object]:
        """Return a value that changes whenever the config, a strategy's file or a file of deposits is written."""
        return [state_of(path) for path in self.config.files()]

    def wake(self) -> dict[str, str]:
        """Do whatever is due, and return the problems by subject. A failure of the trade log is returned too."""
        try:
            self._refuse_another_log()
            self._reload()
            self._stop_and_start_accounts()
            problems = self._tick_unless_idle()
        except LogError as error:  # The log is locked, full or replaced, so this alert cannot be queued in it.
            text = str(explained(self.journal.path, error))
            log.warning("%s", text)
            set_pulse(self.journal.path, None)
            self._log_failure_sent = self._log_failure_sent or alerts.try_to_send(
                self.notifier, "Trading is held up", text
            )
            return {"log": text}
        self._log_failure_sent = False
        return problems

    def stop(self) -> None:
        """Record in the trade log that the daemon stopped cleanly, so that `paper status` does not report a death."""
        self.running = False
        with contextlib.suppress(LogError):
            self._refuse_another_log()
            health = self.journal.outbox.health()
            self._report(dict(health.problems), health.next_run)

    def _tick_unless_idle(self) -> dict[str, str]:
        """Run a tick, report on it, and return the problems. If no input has changed, only check brokers' orders."""
        inputs = TickInputs(self.config, self.feed, self.journal, self.clock.now())
        if idle := inputs.idle_period():
            if self._page_contents is None and self.config.page and self.config.page.exists():
                self._page_contents = self._contents(self.journal.progress(), idle.problems)  # An earlier run wrote it.
            return self._publish({**idle.problems, **self.tick.check_broker_orders()}, idle.next_run)
        found = {subject: with_keys(text) for subject, text in self.tick.run().items()}
        problems = self._publish(found, instant(self.feed.next_bar_at(self.clock.now())) if self.feed.is_live else None)
        inputs.begin_idle_period(self.tick, found)
        return problems

    def _publish(self, found: dict[str, str], next_run: str | None) -> dict[str, str]:
        """Update the health, the alerts and the page after a tick. Return the problems it `found`, with any others."""
        problems = found | self._refusals
        summarised = self.journal.outbox.health().announced.get("summary")
        self._report(problems, next_run)
        is_new_day = self.journal.outbox.health().announced.get("summary") != summarised
        if is_new_day and (bars := self.tick.archive.bars):
            for trader in self.tick.traders:
                watch_range(trader, bars)
        set_pulse(self.journal.path, self.clock.now())
        problems |= self._deliver(problems)
        self._update_page()
        return problems

    def _configure(self, config: Config, tolerant: bool) -> None:
        """Set up the feed and the traders for a config. If this raises InputError, the old ones stay in use.

        If `tolerant`, an account that cannot be set up is left out and reported as a problem instead.
        """
        feed = SourceFeed(config, self.journal, self.clock, self.session, self._keep_going, self.running)
        traders = []
        refusals = {}
        for name, settings in config.accounts.items():
            try:
                broker = BROKERS[settings.broker].connect(_checked_setup(config, name, self.clock), self.journal)
                planner = Planner(settings.strategy, config.strategy_seconds, self._keep_going)
                trader = Trader(name, settings, broker, self.journal, feed, self.clock, planner)
                trader.refuse_changes()
            except InputError as error:
                if not tolerant:
                    raise
                refusals[account_subject(name)] = str(error)
            else:
                traders.append(trader)
        self.config = config
        self.feed = feed
        self.tick = Tick(self.journal, feed, traders, self.clock)
        self._refusals = refusals  # the problems with the config or with accounts in it, by subject

    def _reload(self) -> None:
        """Read the config again if one of its files has changed. After a mistake, the last good config stands.

        A refused config is tried again on each tick, since the mistake may have been a file that was missing.
        """
        if self.config_state() == self._config_read and not self._should_retry:
            return
        self._config_read = self.config_state()
        self._should_retry = False
        reading = Background(lambda: read_config(self.config.path))  # This runs the strategies' files, which may hang.
        try:
            if not reading.wait(self.config.strategy_seconds, self._keep_going):
                raise InputError("A strategy's file has not finished loading.")
            self._should_retry = True
            config = reading.result()
            _refuse_missing([source for source in config.sources if source not in self.config.sources])
            self.feed.flush()
            self._configure(config, tolerant=bool(self._refusals.keys() - {"config"}))
        except InputError as error:
            self._refusals["config"] = f"The change was refused, and the last good config stands. {error}"
        else:
            self._should_retry = False
            log.info("Read %s again", config.path)

    def _stop_and_start_accounts(self) -> None:
        """Stop the accounts that have left the config, and start those that have come back to it."""
        for account in self.journal.accounts():
            is_wanted = account.name in self.config.accounts
            if is_wanted == bool(stopped_since(account.commands())):
                account.add_command("start" if is_wanted else "stop", instant(self.clock.now()))

    def _refuse_another_log(self) -> None:
        """Refuse a file that was put in the log's place, because the bars in memory would not match it."""
        if (
            _file_identity(self.journal.path) != self._file
            or (self.journal.outbox.health().last_run or "") < self._last_run
        ):
            raise ReplacedError("it was moved or replaced while in use. Restart the daemon")

    def _keep_going(self) -> bool:
        """Show that the daemon is alive during slow work, and return False once it has been told to stop."""
        if (now := self.clock.now()).replace(microsecond=0) != self._pulsed:
            set_pulse(self.journal.path, now)
            self._pulsed = now.replace(microsecond=0)
        return not self.stopping.is_set()

    def _deliver(self, problems: dict[str, str]) -> dict[str, str]:
        """Send the queued alerts, and the heartbeat if all is well. Record and return any failure as a problem."""
        undelivered = {}
        if not alerts.deliver(self.journal, self.notifier, self.clock.now()):
            undelivered["alerts"] = UNDELIVERED["alerts"]
        elif (
            self._heartbeat_url
            and is_healthy(self.journal, problems)
            and not alerts.send_heartbeat(self._heartbeat_url)
        ):
            undelivered["heartbeat"] = UNDELIVERED["heartbeat"]
        health = self.journal.outbox.health()
        if health.problems != problems | undelivered:
            self.journal.outbox.save_health(health._replace(problems=problems | undelivered))
        return undelivered

    def _report(self, problems: dict[str, str], due: str | None) -> None:
        """Commit the daemon's health, with alerts for what the log has gained and for problems that began or ended.

        `due` is when the next bar is due, on a live feed.
        """
        journal = self.journal
        now = self.clock.now()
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
            events, announced = alerts.announcements(journal, before.announced, close)
            # A failure to deliver stays a problem until the next attempt.
            problems = problems | {name: text for name, text in before.problems.items() if name in UNDELIVERED}
            new = [f"{subject}: {text}" for subject, text in problems.items() if subject not in before.problems]
            mended = [subject for subject in before.problems if subject not in problems]
            for title, lines in [*events, ("Problem", new), ("Recovered", mended)]:
                journal.outbox.add_alert(title, lines, at)
            journal.outbox.save_health(Health(at, due, overdue, self.running, problems, announced))
        self._last_run = at
        for title, lines in [*events, ("Recovered", mended)]:
            for line in shortened(lines):
                log.info("%s: %s", title, line)
        for line in new:
            log.warning("%s", line)

    def _update_page(self) -> None:
        """Write the status page if what it shows has changed. A failure is only logged, so that trading goes on."""
        page = self.config.page
        now = self.clock.now()
        progress = self._page_progress if self.config.minutes and now < self._page_due else self.journal.progress()
        contents = self._contents(progress, self.journal.outbox.health().problems)
        if self.write_page and page and progress and contents != self._page_contents:
            try:
                page.parent.mkdir(parents=True, exist_ok=True)
                self.write_page(page, self.journal, self.tick.archive.bars, now)
            except Exception as error:
                log.error("Could not write %s: %s", page, error)
            self._page_contents = contents
            self._page_progress = progress
            self._page_due = now + PAGE_PAUSE

    def _contents(self, progress: object, problems: object) -> object:
        """Return a value that changes whenever the status page would, given the accounts' progress and the problems."""
        return progress, problems, self.journal.latest_command_ids(), self.config.page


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
    """Open the config's trade log for trading, and yield the service that ticks on it.

    `running` is true for `paper run`. `session` is the HTTP session for Yahoo.
    """
    notifier = notifier or alerts.apprise_notifier()
    if not config.log.exists():  # A config with a mistake starts no log. Once there is a log, the rest trades on.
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
    """Alert the user to a config that cannot be read, since under cron nobody sees the printed error.

    This needs the config to have a trade log that no daemon holds.
    """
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
    """Return what the broker of the account `name` needs, or raise InputError if it cannot follow the settings."""
    settings = config.accounts[name]
    setup = BrokerSetup(settings.rules, config.calendar, clock, config.alpaca_url, config.minutes)
    try:
        BROKERS[settings.broker].check(setup)
    except InputError as error:
        raise InputError(f"accounts.{name}: {error}") from None
    return setup


def _refuse_a_replay(journal: Journal) -> None:
    """Raise InputError if `paper replay` wrote the trade log, since a daemon must not trade on in it."""
    if journal.is_replay():
        raise InputError(f"{journal.path} holds a replay, not a daemon's accounts. Move it away.")


def _refuse_missing(sources: list[Path | str]) -> None:
    """Raise InputError if a source is a file or a folder that does not exist."""
    for source in sources:
        if isinstance(source, Path) and not source.exists():
            resolve(source)  # This raises an error that suggests a similar name.


def _file_identity(path: Path) -> tuple[int, int] | None:
    """Return a file's device and inode, which change if another file is put in its place. None if it is missing."""
    try:
        return (stat := path.stat()).st_dev, stat.st_ino
    except OSError:
        return None

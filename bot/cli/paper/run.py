"""`sinnbot paper run` ticks until it is stopped, and `sinnbot paper once` does the same tick one time."""

import logging
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.options import Json
from bot.cli.output import printable, say, show_json
from bot.cli.paper.options import CONFIG, SAMPLE_NOTE, ConfigFile
from bot.cli.paper.status import show_accounts
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    from bot.paper.config.reading import Config
    from bot.paper.store.journal import Journal
    from data.bars import Bars


def run(config: ConfigFile = CONFIG) -> None:
    """Trade each new bar as it comes, until stopped.

    \b
    Example:
      sinnbot paper run
    """
    from bot.paper.clock import Clock
    from bot.paper.daemon import scheduler
    from bot.paper.daemon.service import serving

    _start_logging()
    with serving(_load_config(config), Clock(), write_page, running=True) as service:
        scheduler.run(service)


def once(config: ConfigFile = CONFIG, as_json: Json = False) -> None:
    """Do whatever is due and exit, for cron or a timer. It is safe to repeat.

    \b
    Example:
      sinnbot paper once
    """
    from bot.paper.clock import Clock
    from bot.paper.daemon.service import serving
    from bot.paper.health import account_subject, warm_up_subject
    from bot.paper.views.status import read_status

    _start_logging().addFilter(lambda record: record.levelno != logging.WARNING)  # Problems are printed below.
    settings = _load_config(config)
    clock = Clock()
    with serving(settings, clock, write_page) as service:
        problems = service.wake()
        subjects = {*map(account_subject, settings.accounts), *map(warm_up_subject, settings.accounts)}
        failed = [text for subject, text in problems.items() if subject in subjects]
        for subject in "log", "feed":
            if subject in problems:
                raise InputError(problems[subject])
        if len(failed) == len(settings.accounts):
            raise InputError(failed[0])
        status = read_status(service.journal, clock.now())
        label = service.journal.labels()
    for subject, text in problems.items():
        say(f"Warning: {subject}: {text}")
    if as_json:
        show_json(status)
    else:
        show_accounts(status, label)


def write_page(path: Path, journal: "Journal", bars: "Bars | None", now: datetime) -> None:
    """Write the HTML snapshot of all accounts.

    The daemon is handed this function, so that it need not import reports.
    """
    from bot.paper.views.standings import standings
    from bot.report.dashboard.pages import snapshot

    snapshot(path, journal, standings(journal, bars), now)


def _load_config(path: Path) -> "Config":
    """Read the daemon's config. If it is invalid, also report that through the trade log's health and alerts."""
    from bot.paper.clock import Clock
    from bot.paper.config.reading import read_config
    from bot.paper.daemon.service import report_unreadable

    try:
        config = read_config(path)
    except InputError as error:
        report_unreadable(path, error, Clock())
        raise
    if not config.sources:
        say(SAMPLE_NOTE.format(path))
    return config


class _SafeFormatter(logging.Formatter):
    """Formats the daemon's log lines in UTC, without secrets or characters that a terminal would act on."""

    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        from bot.paper.secrets import redact

        return printable(redact(super().format(record)))


def _start_logging() -> logging.Handler:
    """Send the daemon's and the scheduler's log messages to standard error, and return the handler that does it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    for name in "bot.paper", "apscheduler":
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("bot.paper").setLevel(logging.INFO)
    return handler

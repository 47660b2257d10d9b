"""The long-running process. The scheduler only wakes it: the tick works out for itself what is due."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from bot.paper.daemon.service import LONGEST_TICK, Service
from bot.paper.store.database import LogError

log = logging.getLogger(__name__)

GLANCE_SECONDS = 1.0
TICK_SECONDS = 60.0


class _Waker:
    """Ticks once a minute, and sooner for a bar that is due, a command, or changed files that have come to rest."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._glimpsed = self._news()
        self._handled: object = None
        self._ticked = time.monotonic()
        self.glances_missed = 0  # counted, because on some systems the monotonic clock runs on during sleep

    def __call__(self) -> None:
        news, before = self._news(), self._glimpsed
        self._glimpsed, waited = news, time.monotonic() - self._ticked
        # Files that never rest must not put trading off for ever.
        if (news == before and (news != self._handled or waited >= TICK_SECONDS)) or waited >= 5 * TICK_SECONDS:
            self._handled, self._ticked = news, time.monotonic()
            self._service.wake()
        self.glances_missed = 0

    def _news(self) -> object:
        service = self._service
        files = command = None
        with contextlib.suppress(LogError):  # The tick will report a log that cannot be read.
            files = service.feed.files_state()
            command = service.journal.last_word()
        return files, command, service.config_state(), service.feed.next_bar_at(service.clock.now())


def run(service: Service) -> None:
    """Until SIGTERM or Ctrl-C, which let the tick in hand finish, but wait for no strategy."""
    stopping, waker = service.stopping, _Waker(service)
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())  # `set` takes a lock
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # skipping a glance during a tick is the plan
    scheduler = BackgroundScheduler(timezone=UTC)
    scheduler.add_job(
        waker, "interval", seconds=GLANCE_SECONDS, misfire_grace_time=None, next_run_time=datetime.now(UTC)
    )
    scheduler.start()
    log.info("Trading %s in %s", ", ".join(service.config.accounts), service.config.log)
    _tell_systemd("READY=1")
    while not stopping.wait(GLANCE_SECONDS):
        waker.glances_missed += 1
        if waker.glances_missed * GLANCE_SECONDS > LONGEST_TICK.total_seconds():
            log.error("No tick has finished for %s. Exiting, so as to be restarted.", LONGEST_TICK)
            os._exit(1)  # a stuck thread would block any other exit, and the log is safe under this one
        _tell_systemd("WATCHDOG=1")
    scheduler.shutdown(wait=True)
    service.stop()
    log.info("Stopped")


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)

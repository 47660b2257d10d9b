"""The main loop of `paper run`. It only wakes the service, whose tick works out for itself what is due."""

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

POLL_SECONDS = 1.0  # how often to look for a changed file or a new command
TICK_SECONDS = 60.0


class _Poller:
    """Runs a tick once a minute, and sooner if a bar is due, a command was left or a file has changed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._inputs_at_last_poll = self._inputs()
        self._inputs_at_last_tick: object = None
        self._last_tick = time.monotonic()
        # A hang is measured in missed polls, because on some systems the monotonic clock runs on during sleep.
        self.missed_polls = 0

    def poll(self) -> None:
        """Run a tick if one is due.

        A file may be half written, so the tick waits until two polls in a row see the same, for five minutes at most.
        """
        inputs = self._inputs()
        waited = time.monotonic() - self._last_tick
        is_due = inputs != self._inputs_at_last_tick or waited >= TICK_SECONDS
        if (is_due and inputs == self._inputs_at_last_poll) or waited >= 5 * TICK_SECONDS:
            self._inputs_at_last_tick = inputs
            self._last_tick = time.monotonic()
            self._service.wake()
        self._inputs_at_last_poll = inputs
        self.missed_polls = 0

    def _inputs(self) -> object:
        """Return a value that changes when a file is written, a command is left, or another bar falls due."""
        service = self._service
        stored = None
        with contextlib.suppress(LogError):  # The tick will report a log that cannot be read.
            stored = service.feed.files_state(), service.journal.latest_command_ids()
        return stored, service.config_state(), service.feed.next_bar_at(service.clock.now())


def run(service: Service) -> None:
    """Keep ticking until SIGTERM or Ctrl-C. A tick in progress then finishes, but stops waiting for strategies.

    Ticks run on another thread, so that this one can end the process if a tick hangs.
    """
    stopping = service.stopping
    poller = _Poller(service)
    for number in signal.SIGTERM, signal.SIGINT:
        # `set` takes a lock, which the interrupted thread may be holding, so another thread calls it.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # It warns of each poll that is skipped during a tick.
    scheduler = BackgroundScheduler(timezone=UTC)
    scheduler.add_job(
        poller.poll, "interval", seconds=POLL_SECONDS, misfire_grace_time=None, next_run_time=datetime.now(UTC)
    )
    scheduler.start()
    log.info("Trading %s in %s", ", ".join(service.config.accounts), service.config.log)
    _tell_systemd("READY=1")
    while not stopping.wait(POLL_SECONDS):
        poller.missed_polls += 1
        if poller.missed_polls * POLL_SECONDS > LONGEST_TICK.total_seconds():
            log.error("No tick has finished for %s. Exiting, so as to be restarted.", LONGEST_TICK)
            os._exit(1)  # The stuck thread would block any other exit. The trade log survives this one.
        _tell_systemd("WATCHDOG=1")
    scheduler.shutdown(wait=True)
    service.stop()
    log.info("Stopped")


def _tell_systemd(message: str) -> None:
    """Send a message such as "READY=1" to systemd's notification socket, if systemd started the daemon."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)

"""Results that need the whole trade log are worked out in another process, once for each state of the log.

A thread would not do: a page's query would wait for the interpreter lock after every row, with the log locked.
"""

import math
import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from bot.paper.store.journal import Journal
from sinnbot_runtime.errors import InputError

T = TypeVar("T")

RETRY_SECONDS = 60  # how long to wait before failed work is tried again


@dataclass
class SlowRead(Generic[T]):
    """The cached result of a slow function of the trade log, recomputed in another process when the log moves on."""

    _log: Path
    _read: Callable[[Journal], T]  # Another process must be able to import this function.
    _state: object = None  # the log's progress when the work last began
    _pipe: Connection | None = None  # the pipe from the worker, while one is running
    _outcome: T | InputError | None = None
    _retry_at: float = math.inf

    def answer(self, journal: Journal) -> T | None:
        """Return the latest result without waiting, or None while it is being worked out.

        The work starts again if the accounts in `journal` have moved on since it last began. If the work failed, its
        InputError is raised until the next try, a minute later.
        """
        if self._pipe and self._pipe.poll():
            self._collect(self._pipe)
        state = journal.progress()
        if self._pipe is None and (state != self._state or monotonic() > self._retry_at):
            self._start_worker(state)
        if isinstance(self._outcome, InputError):
            raise self._outcome
        return self._outcome

    def _start_worker(self, state: object) -> None:
        """Start a process that works out the result for this `state` of the log, and forget the old result."""
        context = multiprocessing.get_context("spawn")
        self._pipe, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=_work, args=(self._log, self._read, sender), daemon=True).start()
        self._state = state
        self._outcome = None
        self._retry_at = math.inf

    def _collect(self, pipe: Connection) -> None:
        """Take the finished worker's result or error from `pipe`. After an error, set the time of the next try."""
        with pipe:
            try:
                self._outcome = pipe.recv()
            except EOFError:
                self._outcome = InputError("The process that was reading the whole log stopped before it had finished.")
        self._pipe = None
        if isinstance(self._outcome, InputError):
            self._retry_at = monotonic() + RETRY_SECONDS


def _work(log: Path, read: Callable[[Journal], object], pipe: Connection) -> None:
    """Call `read` on the trade log, and send its result or its InputError down `pipe`.

    This runs in the worker process.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server to handle.
    try:
        with Journal.visiting(log) as journal:
            pipe.send(read(journal))
    except InputError as error:
        pipe.send(InputError(str(error)))

"""Answers that take the whole log. They are worked out once for each state of it, in a process of their own.

A thread would not do. A page's query would wait for the interpreter after every row, with the log locked.
"""

import math
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from bot.paper.store.journal import Journal
from sinnbot_runtime.errors import InputError

T = TypeVar("T")

RETRY_SECONDS = 60


class SlowRead(Generic[T]):
    def __init__(self, log: Path, read: Callable[[Journal], T]) -> None:
        """`read` must be a function that can be imported."""
        self._log, self._read = log, read
        self._state: object = None  # of the log, when the work last began
        self._pipe: Connection | None = None  # while it goes on
        self._outcome: T | InputError | None = None
        self._retry_at = math.inf

    def answer(self, journal: Journal) -> T | None:
        """For the log as it is now, or None while that is not known yet. Raises if the work failed."""
        if self._pipe and self._pipe.poll():
            self._collect(self._pipe)
        state = journal.progress()
        if self._pipe is None and (state != self._state or monotonic() > self._retry_at):
            self._begin(state)
        if isinstance(self._outcome, InputError):
            raise self._outcome
        return self._outcome

    def _begin(self, state: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        with theirs:
            context.Process(target=_work, args=(self._log, self._read, theirs), daemon=True).start()
        self._state, self._outcome, self._retry_at = state, None, math.inf

    def _collect(self, pipe: Connection) -> None:
        with pipe:
            try:
                self._outcome = pipe.recv()
            except EOFError:
                self._outcome = InputError("The process that was reading the whole log stopped before it had finished.")
        self._pipe = None
        if isinstance(self._outcome, InputError):
            self._retry_at = monotonic() + RETRY_SECONDS


def _work(log: Path, read: Callable[[Journal], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server to handle
    try:
        with Journal.visiting(log) as journal:
            pipe.send(read(journal))
    except InputError as error:
        pipe.send(InputError(str(error)))

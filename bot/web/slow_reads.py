"""Answers that take the whole log. They are worked out in the background, on a copy, once for each state of it."""

import math
import threading
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from bot.paper.background import Background
from bot.paper.store.journal import Journal

T = TypeVar("T")

RETRY_SECONDS = 60


class SlowRead(Generic[T]):
    def __init__(self, log: Path, read: Callable[[Journal], T], patience: float) -> None:
        """The request that starts the work waits up to `patience` seconds for it, which is enough on a small log."""
        self._log, self._read, self._patience = log, read, patience
        self._lock = threading.Lock()
        self._work: Background[T] | None = None
        self._state: object = None
        self._retry_at = math.inf

    def answer(self, journal: Journal) -> T | None:
        """For the log as it is now, or None while that is not known yet. Raises what the work raised."""
        state = journal.progress()
        with self._lock:
            if self._work is None or (self._work.is_done and (state != self._state or monotonic() > self._retry_at)):
                self._state, self._retry_at = state, math.inf
                self._work = Background(self._run)
                self._work.wait(self._patience)
            return self._work.result() if self._work.is_done and state == self._state else None

    def _run(self) -> T:
        try:
            with Journal.visiting(self._log) as journal:
                return self._read(journal)
        except Exception:
            self._retry_at = monotonic() + RETRY_SECONDS
            raise

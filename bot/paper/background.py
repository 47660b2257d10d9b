"""Users' code runs on a thread of its own, so that the daemon can go on without it if it hangs."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from sinnbot_runtime.numba_internals import is_compiling

T = TypeVar("T")

STEP_SECONDS = 0.25


class Background(Generic[T]):
    """Work that starts at once on a thread of its own, so that the caller can stop waiting for it.

    A thread cannot be killed, but this one does not keep the process alive.
    """

    def __init__(self, work: Callable[[], T]) -> None:
        self._future: Future[T] = Future()
        self._output = sys.stdout, sys.stderr
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def wait(self, seconds: float, keep_waiting: Callable[[], bool] = lambda: True) -> bool:
        """Wait up to `seconds` while `keep_waiting()` is true, and return whether the work has finished.

        Time that numba spends compiling does not count.
        """
        while self._thread.is_alive() and seconds > 0 and keep_waiting():
            self._thread.join(min(seconds, STEP_SECONDS))
            if not is_compiling():
                seconds -= STEP_SECONDS
        if not self._future.done():
            sys.stdout, sys.stderr = self._output  # a strategy that hangs would leave them redirected
        return self._future.done()

    def result(self) -> T:
        """Return what the work returned, or raise what it raised."""
        return self._future.result()

    def _run(self, work: Callable[[], T]) -> None:
        """Do the work on the background thread, and keep its result or its error for the caller."""
        try:
            self._future.set_result(work())
        except BaseException as error:
            self._future.set_exception(error)

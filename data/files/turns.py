"""Threads that read small files take turns, apart from the long steps that run without the interpreter's lock.

numpy lets go of that lock for every short step. Left to themselves, two threads lose more in waking each other than
they gain.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_own = threading.local()


@contextmanager
def taking(turn: "threading.Lock") -> Iterator[None]:
    with turn:
        _own.turn = turn
        try:
            yield
        finally:
            _own.turn = None


@contextmanager
def aside() -> Iterator[None]:
    """Around a long step. If this thread has the turn, another may have it meanwhile."""
    turn = getattr(_own, "turn", None)
    if turn is None:
        yield
        return
    turn.release()
    try:
        yield
    finally:
        turn.acquire()

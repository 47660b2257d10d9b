"""A strategy that takes long says how far it is, to whoever has asked to be told."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def report(doing: str, done: int, total: int) -> None:
    if tell := listener.get():
        tell(doing, done, total)

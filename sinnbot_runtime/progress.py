"""Library code does not print. Slow work says how far it is to whoever listens, such as the command line."""

from collections.abc import Callable

COMPILING = "Compiling to machine code, which happens once after installing"

listeners: list[Callable[[str, int, int], None]] = []


def report(doing: str, done: int = 0, total: int = 0) -> None:
    """A total of 0 means that it is not known."""
    for tell in listeners:
        tell(doing, done, total)

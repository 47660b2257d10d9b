"""While a sweep runs, its candidates share the indicators they have in common."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
BUDGET = 512 * 2**20  # bytes kept; past it, the rest is computed each time


class Shelf:
    def __init__(self) -> None:
        self.results: dict[Any, tuple[Any, Any]] = {}
        self.room = BUDGET


_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextlib.contextmanager
def sharing(shelf: Shelf) -> Iterator[None]:
    token = _shelf.set(shelf)
    try:
        yield
    finally:
        _shelf.reset(token)


def shared(indicator: F) -> F:
    """Remember results for an input that cannot change: the bars, or one of their read-only arrays."""

    @functools.wraps(indicator)
    def remembering(values: Any, *arguments: Any, **keywords: Any) -> Any:
        shelf = _shelf.get()
        if shelf is None:
            return indicator(values, *arguments, **keywords)
        key = (indicator, id(values), arguments, *keywords.items())
        if found := shelf.results.get(key):
            return found[0].copy("K")  # the caller may write to it
        result = indicator(values, *arguments, **keywords)
        frozen = not values.flags.writeable if isinstance(values, np.ndarray) else hasattr(values, "traded")
        if frozen and result.nbytes <= shelf.room:
            shelf.room -= result.nbytes
            shelf.results[key] = result.copy("K"), values  # keeping the input keeps its id taken
        return result

    return cast(F, remembering)

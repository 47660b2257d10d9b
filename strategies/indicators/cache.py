"""While a sweep runs, its candidates share the indicators they have in common."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from data.bars import Bars

F = TypeVar("F", bound=Callable[..., Any])
BUDGET = 512 * 2**20  # bytes kept; past it, the rest is computed each time


class Shelf:
    """Results are lent read-only, or as `copies` to a strategy that writes to them."""

    def __init__(self) -> None:
        self.results: dict[Any, tuple[Any, Any]] = {}
        self.room = BUDGET
        self.copies = False


_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextlib.contextmanager
def sharing(shelf: Shelf) -> Iterator[None]:
    token = _shelf.set(shelf)
    try:
        yield
    finally:
        _shelf.reset(token)


def shared(indicator: F) -> F:
    """Remember results for an input that cannot change: the bars, or a read-only array."""

    @functools.wraps(indicator)
    def remembering(values: Any, *arguments: Any, **keywords: Any) -> Any:
        shelf = _shelf.get()
        if shelf is None:
            return indicator(values, *arguments, **keywords)
        key = (indicator, id(values), arguments, *keywords.items())
        if not (found := shelf.results.get(key)):
            result = indicator(values, *arguments, **keywords)
            frozen = not values.flags.writeable if isinstance(values, np.ndarray) else isinstance(values, Bars)
            if not frozen or result.nbytes > shelf.room:
                return result
            shelf.room -= result.nbytes
            result.flags.writeable = False
            found = shelf.results[key] = result, values  # keeping the input keeps its id taken
        return found[0].copy("K") if shelf.copies else found[0]

    return cast(F, remembering)

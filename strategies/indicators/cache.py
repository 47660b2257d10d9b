"""While a sweep runs, its candidates share the indicators they have in common."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from data.bars import Bars

F = TypeVar("F", bound=Callable[..., Any])
BUDGET = 512 * 2**20  # bytes kept; past it, the rest is computed each time
_BY_KEYWORD = object()  # stands in for an indicator's input when the caller passes it by name


class IndicatorCache:
    """Results are given out read-only, or as `copies` to a strategy that writes to them."""

    def __init__(self) -> None:
        self.results: dict[Any, tuple[Any, Any]] = {}
        self.free_bytes = BUDGET
        self.copies = False


_active: ContextVar[IndicatorCache | None] = ContextVar("indicator cache", default=None)


@contextlib.contextmanager
def caching(cache: IndicatorCache) -> Iterator[None]:
    token = _active.set(cache)
    try:
        yield
    finally:
        _active.reset(token)


def cached(indicator: F) -> F:
    """Remember results for an input that cannot change: the bars, or a read-only array."""

    first_parameter = next(iter(inspect.signature(indicator).parameters))

    @functools.wraps(indicator)
    def remembering(values: Any = _BY_KEYWORD, /, *arguments: Any, **keywords: Any) -> Any:
        if values is _BY_KEYWORD:
            if first_parameter not in keywords:
                return indicator(**keywords)  # which names the missing argument
            values = keywords.pop(first_parameter)
        cache = _active.get()
        if cache is None:
            return indicator(values, *arguments, **keywords)
        key = (indicator, id(values), arguments, *keywords.items()) if keywords else (indicator, id(values), arguments)
        if not (found := cache.results.get(key)):
            result = indicator(values, *arguments, **keywords)
            read_only = not values.flags.writeable if isinstance(values, np.ndarray) else isinstance(values, Bars)
            if not read_only or result.nbytes > cache.free_bytes:
                return result
            cache.free_bytes -= result.nbytes
            result.flags.writeable = False
            found = cache.results[key] = result, values  # keeping the input keeps its id taken
        return found[0].copy("K") if cache.copies else found[0]

    return cast(F, remembering)

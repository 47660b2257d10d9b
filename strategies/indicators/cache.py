"""This module caches indicators during a sweep, so that the candidates compute each shared indicator only once."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from data.bars import Bars

F = TypeVar("F", bound=Callable[..., Any])
MAX_BYTES = 512 * 2**20  # once a cache holds this much, further results are computed on every call
_BY_KEYWORD = object()  # stands in for an indicator's input when the caller passes it by name


class IndicatorCache:
    """The indicator results that one sweep has computed so far.

    Results are handed out read-only. Setting `copies` hands out writable copies, for a strategy that changes them.
    """

    def __init__(self) -> None:
        self.results: dict[Any, tuple[Any, Any]] = {}  # for each call, its result and its input
        self.free_bytes = MAX_BYTES
        self.copies = False


_active_cache: ContextVar[IndicatorCache | None] = ContextVar("indicator cache", default=None)


@contextlib.contextmanager
def caching(cache: IndicatorCache) -> Iterator[None]:
    """Make every `@cached` indicator store its results in `cache`, and reuse them, inside this `with` block."""
    token = _active_cache.set(cache)
    try:
        yield
    finally:
        _active_cache.reset(token)


def cached(indicator: F) -> F:
    """Decorate an indicator so that, inside a `caching` block, a repeated call returns the stored result.

    The input is recognised by its identity, so a result is stored only if the input cannot change: `Bars`, or a
    read-only array. Outside a `caching` block the indicator is simply called.
    """

    first_parameter = next(iter(inspect.signature(indicator).parameters))

    @functools.wraps(indicator)
    def with_cache(values: Any = _BY_KEYWORD, /, *arguments: Any, **keywords: Any) -> Any:
        """Return the indicator's result from the active cache, or compute it and store it if its input is read-only."""
        if values is _BY_KEYWORD:
            if first_parameter not in keywords:
                return indicator(**keywords)  # Python raises its usual error for the missing argument
            values = keywords.pop(first_parameter)
        cache = _active_cache.get()
        if cache is None:
            return indicator(values, *arguments, **keywords)
        key = (indicator, id(values), arguments, *keywords.items()) if keywords else (indicator, id(values), arguments)
        if not (entry := cache.results.get(key)):
            result = indicator(values, *arguments, **keywords)
            read_only = not values.flags.writeable if isinstance(values, np.ndarray) else isinstance(values, Bars)
            if not read_only or result.nbytes > cache.free_bytes:
                return result
            cache.free_bytes -= result.nbytes
            result.flags.writeable = False
            entry = cache.results[key] = result, values  # holding the input stops Python from reusing its id
        result, _ = entry
        return result.copy("K") if cache.copies else result

    return cast(F, with_cache)

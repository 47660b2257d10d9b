"""The kinds of compiled function. None can allocate an array, and Python can call only a `kernel`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sinnbot_runtime.compiling import compiled, inlined

__all__ = ["inlined", "kernel", "macro", "routine"]

F = TypeVar("F", bound=Callable[..., Any])

# For Python to call, from any thread.
kernel = compiled(allocates=False, nogil=True)
# A loop too long to repeat in each of its callers.
routine = compiled(allocates=False, no_cpython_wrapper=True)


def macro(function: F) -> F:
    """Pasted into its caller before it is compiled.

    For a piece with few callers. An `inlined` one runs as fast, but is first compiled alone with all that it calls.
    """
    return cast(F, numba.njit(inline="always")(function))

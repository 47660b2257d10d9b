"""These decorators compile the library's functions. None can allocate an array, and Python can call only a `kernel`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sinnbot_runtime.compiling import compiled, inlined

__all__ = ["inlined", "kernel", "macro", "routine"]

F = TypeVar("F", bound=Callable[..., Any])

# A kernel is an entry point that Python calls, from any thread.
kernel = compiled(allocates=False, nogil=True)
# A routine is called only by compiled code, and is too long to inline into each of its callers.
routine = compiled(allocates=False, no_cpython_wrapper=True)


def macro(function: F) -> F:
    """Decorate a helper so that numba pastes its code into each caller before it compiles the caller.

    Use this for a helper with few callers. An `@inlined` helper runs as fast, but takes longer to compile, because it
    is first compiled alone with all that it calls.
    """
    return cast(F, numba.njit(inline="always")(function))

"""`@compiled`: numba, with a disk cache that is never stale and never in the way."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from sinn.folders import cache_folder
from sinn.progress import COMPILING, report

F = TypeVar("F", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A damaged or unwritable cache costs a compilation, not the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own method first imports all that it could compile, which is a third of a short command.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            found = None
        if found is None:
            report(COMPILING)
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


@functools.cache
def _folder_for(package: Path) -> str:
    """numba watches only a function's own file, so the folder is named after all of its neighbours too."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py"))))
    return str(cache_folder() / "compiled" / digest.hexdigest()[:16])


@overload
def compiled(function: F, /) -> F: ...
@overload
def compiled(**options: Any) -> Callable[[F], F]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on first use. Division by zero gives inf or NaN, as in numpy."""
    if function is None:
        return functools.partial(compiled, **options)
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, forceinline=False, **options)(function)
    theirs, numba.config.CACHE_DIR = (
        numba.config.CACHE_DIR,
        _folder_for(Path(function.__code__.co_filename).parent),
    )
    with contextlib.suppress(RuntimeError, OSError):
        Path(numba.config.CACHE_DIR).mkdir(parents=True, exist_ok=True)
        dispatcher._cache = _ForgivingCache(function)
    numba.config.CACHE_DIR = theirs
    return dispatcher


def inlined(function: F) -> F:
    """A piece of a compiled loop. It cannot allocate, and so costs nothing to call. Never call it from Python."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))

"""All that sinnbot uses of numba's private parts. Check this module when numba's version changes."""

import contextlib
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from sinnbot_runtime.progress import COMPILING, report

__all__ = [
    "NO_ALLOCATION",
    "cache_in",
    "cached_callback",
    "cgutils",
    "cpu_features",
    "ignore_constants",
    "is_cached",
    "is_compiling",
]

NO_ALLOCATION: dict[str, Any] = {"_nrt": False}  # without reference counts, an array costs nothing to pass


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


def cache_in(folder: Path, dispatcher: Any) -> None:
    """Keep a compiled function's machine code in this folder, if it can be written."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    with contextlib.suppress(RuntimeError, OSError):
        folder.mkdir(parents=True, exist_ok=True)
        dispatcher._cache = _ForgivingCache(dispatcher.__wrapped__)
    numba.config.CACHE_DIR = theirs


def ignore_constants(dispatcher: Any) -> None:
    """Have its callers share one compilation. numba would make another for each constant that they pass."""
    for_types = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: for_types(tuple(map(numba.types.unliteral, kinds)), named)


def is_cached(dispatcher: Any) -> bool:
    """Whether some machine code of this function is on disk, or else none could be kept."""
    cache = dispatcher._cache
    return not isinstance(cache, _ForgivingCache) or Path(cache._cache_file._index_path).exists()


def cached_callback(folder: Path, function: Any, signature: Any) -> Any:
    """What `numba.cfunc` gives, but with its machine code kept in this folder."""
    made = CFunc(function, (signature.args, signature.return_type), {}, {})
    cache_in(folder, made)
    made.compile()
    return made


def cpu_features() -> str:
    """Those that numba compiles for, such as "+avx2,-avx512f"."""
    return str(get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES)


def is_compiling() -> bool:
    """Whether another thread is."""
    lock = global_compiler_lock._lock
    if is_free := lock.acquire(blocking=False):
        lock.release()
    return not is_free

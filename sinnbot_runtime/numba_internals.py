"""This module holds every use that sinnbot makes of numba's private API. Check it when numba's version changes."""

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

# This option turns off numba's reference counting, so that passing an array costs nothing but none can be created.
NO_ALLOCATION: dict[str, Any] = {"_nrt": False}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's disk cache, changed so that a damaged or unwritable file causes a compilation instead of an error."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the cached machine code for a signature, or else report that compiling begins and return None.

        numba calls this before it compiles a function. A damaged cache is emptied.
        """
        try:
            # numba's own method first imports its whole compiler, which takes a third of a short command's time.
            rtsys.initialize(target_context)
            machine_code = self._load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            machine_code = None
        if machine_code is None:
            report(COMPILING)
        return machine_code

    def save_overload(self, sig: Any, data: Any) -> None:
        """Write newly compiled machine code to the cache, and ignore a failure such as a full disk."""
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def cache_in(folder: Path, dispatcher: Any) -> None:
    """Make a numba function cache its machine code in `folder`. If the folder is not writable, nothing is cached."""
    previous_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    with contextlib.suppress(RuntimeError, OSError):
        folder.mkdir(parents=True, exist_ok=True)
        dispatcher._cache = _ForgivingCache(dispatcher.__wrapped__)
    numba.config.CACHE_DIR = previous_folder


def ignore_constants(dispatcher: Any) -> None:
    """Make a numba function compile once for each type of argument, whatever constants its callers pass.

    By default numba treats each constant as a type of its own, and compiles the function again for each.
    """
    get_call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arg_types, keywords: get_call_template(
        tuple(map(numba.types.unliteral, arg_types)), keywords
    )


def is_cached(dispatcher: Any) -> bool:
    """Return whether a numba function has machine code in the disk cache.

    The answer is also True if the function has no usable cache, because compiling it ahead of time would not help.
    """
    cache = dispatcher._cache
    return not isinstance(cache, _ForgivingCache) or Path(cache._cache_file._index_path).exists()


def cached_callback(folder: Path, function: Any, signature: Any) -> Any:
    """Compile a function as a C callback, as `numba.cfunc` does, but cache its machine code in `folder`."""
    callback = CFunc(function, (signature.args, signature.return_type), {}, {})
    cache_in(folder, callback)
    callback.compile()
    return callback


def cpu_features() -> str:
    """Return the processor features that numba compiles for, as text such as "+avx2,-avx512f"."""
    return str(get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES)


def is_compiling() -> bool:
    """Return whether another thread holds numba's compiler lock, which means that it is compiling a function."""
    lock = global_compiler_lock._lock
    if is_free := lock.acquire(blocking=False):
        lock.release()
    return not is_free

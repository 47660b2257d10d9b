"""This module compiles functions with numba, and caches their machine code on disk.

The cache is keyed by the source code, so it is never stale. A cache that cannot be read or written costs only time.
"""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba

from sinnbot_runtime.folders import INSTALLATION, PACKAGES, cache_folder
from sinnbot_runtime.numba_internals import NO_ALLOCATION, cache_in, cached_callback, ignore_constants, is_cached
from sinnbot_runtime.progress import COMPILING, report
from sinnbot_runtime.threads import thread_count

F = TypeVar("F", bound=Callable[..., Any])

# This matches an import of one of sinnbot's packages, and captures the module and any names taken from it.
_IMPORT = re.compile(rf"\n *(?:from|import) ((?:{'|'.join(PACKAGES)})\b[\w.]*)(?: import (\([^)]*|.*))?")


@overload
def compiled(function: F, /) -> F: ...
@overload
def compiled(*, allocates: bool = True, **options: Any) -> Callable[[F], F]: ...
def compiled(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """Decorate a function so that numba compiles it on first use, and caches the machine code on disk.

    Division by zero gives inf or NaN, as in numpy. Pass `allocates=False` if the function creates no array, which makes
    it quicker to compile and to call. Other keywords go to `numba.njit`.
    """
    if function is None:
        return functools.partial(compiled, allocates=allocates, **options)
    if not allocates:
        options |= NO_ALLOCATION
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, forceinline=False, **options)(function)
    cache_in(cache_folder() / "compiled" / _source_digest(Path(function.__code__.co_filename)), dispatcher)
    ignore_constants(dispatcher)
    return dispatcher


def inlined(function: F) -> F:
    """Decorate a small helper so that numba inlines it into the compiled functions that call it.

    The helper cannot allocate an array, and so costs nothing to call. It cannot be called from Python.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **NO_ALLOCATION}
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    ignore_constants(dispatcher)
    return cast(F, dispatcher)


def specialised(function: F, *arguments: Any) -> F:
    """Return the version of a `@compiled` function for the types of these example arguments.

    That version skips numba's dispatch on types, which takes microseconds a call. Pass it only arguments of the same
    types as the examples.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


@contextlib.contextmanager
def compiling_in_background(function: Callable[..., Any], first_use: Callable[[], None]) -> Iterator[None]:
    """Compile `function` in a child process while the `with` block does other work, to shorten a first run.

    The child calls `first_use`, a module-level function that must call `function`, and so fills the disk cache. No
    child is started if the machine code is already cached, or if only one thread is allowed.
    """
    if is_cached(function) or thread_count(None) == 1:
        yield
        return
    report(COMPILING)
    code = f"import gc; gc.disable(); import {first_use.__module__} as module; module.{first_use.__name__}()"
    command = [sys.executable, "-P", "-c", code]  # -P keeps a user's own data.py or bot.py from shadowing our packages.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(INSTALLATION), *sys.path])}
    # If the child fails, nothing is lost: this process compiles the function when it is first called.
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            yield
        except BaseException:
            child.kill()
            raise


def callback(function: Callable[..., Any], signature: Any, identity: str) -> Any:
    """Compile `function` now as a C callback, which compiled code can call through its address.

    The machine code is cached on disk. `identity` is part of the cache's key, and must change whenever any code or data
    that the function uses from outside sinnbot changes.
    """
    digest = hashlib.sha256(f"{_source_digest(Path(function.__code__.co_filename))} {identity}".encode())
    return cached_callback(cache_folder() / "compiled" / digest.hexdigest()[:24], function, signature)


@functools.cache
def _source_digest(path: Path) -> str:
    """Return a digest of a module's source and of every sinnbot module that it imports, directly or indirectly.

    The digest names the folder for the module's machine code. numba itself notices a change only in a function's own
    file, although it copies in constants and functions from other files.
    """
    digests = {}
    unread = {path}
    while unread:
        file = unread.pop()
        digests[file], imports = _digest_and_imports(file)
        unread |= imports.difference(digests)
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:16]


@functools.cache
def _digest_and_imports(path: Path) -> tuple[bytes, frozenset[Path]]:
    """Return the SHA-256 digest of a source file, and the paths of the sinnbot modules that it imports directly."""
    text = "\n" + path.read_text("utf-8")
    imported: set[Path] = set()
    for module, names in _IMPORT.findall(text):
        location = INSTALLATION.joinpath(*module.split("."))
        if location.is_dir():  # A name that is imported from a package may itself be a module.
            files = [location / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
            imported.update(file for file in files if file.is_file())
        else:
            imported.add(location.with_suffix(".py"))
    return hashlib.sha256(text.encode()).digest(), frozenset(imported)

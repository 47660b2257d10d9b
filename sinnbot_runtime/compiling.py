"""`@compiled`: numba, with a disk cache that is never stale and never in the way."""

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

_IMPORT = re.compile(rf"\n *(?:from|import) ((?:{'|'.join(PACKAGES)})\b[\w.]*)(?: import (\([^)]*|.*))?")


@overload
def compiled(function: F, /) -> F: ...
@overload
def compiled(*, allocates: bool = True, **options: Any) -> Callable[[F], F]: ...
def compiled(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a function on first use. Division by zero gives inf or NaN, as in numpy.

    One that never `allocates` an array is quicker to compile and to call. Other keywords are numba's.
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
    """A piece of a compiled loop. It cannot allocate, and so costs nothing to call. Never call it from Python."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **NO_ALLOCATION}
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    ignore_constants(dispatcher)
    return cast(F, dispatcher)


def specialised(function: F, *arguments: Any) -> F:
    """A compiled function for arguments of just these types. It no longer checks them, which takes microseconds."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


@contextlib.contextmanager
def compiled_meanwhile(function: Callable[..., Any], first_use: Callable[[], None]) -> Iterator[None]:
    """If `function` is still to be compiled, another process does so during this block, by calling `first_use`."""
    if is_cached(function) or thread_count(None) == 1:
        yield
        return
    report(COMPILING)
    code = f"import gc; gc.disable(); import {first_use.__module__} as module; module.{first_use.__name__}()"
    command = [sys.executable, "-P", "-c", code]  # which keeps a user's own data.py or bot.py out of the way
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(INSTALLATION), *sys.path])}
    # Should it fail, the function is compiled here when it is called, as it would have been.
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            yield
        except BaseException:
            other.kill()
            raise


def callback(function: Callable[..., Any], signature: Any, identity: str) -> Any:
    """Compile a function now, to be called through a pointer. `identity` stands for what it uses of others' code."""
    digest = hashlib.sha256(f"{_source_digest(Path(function.__code__.co_filename))} {identity}".encode())
    return cached_callback(cache_folder() / "compiled" / digest.hexdigest()[:24], function, signature)


@functools.cache
def _source_digest(path: Path) -> str:
    """Of a module and all of ours that it imports, however indirectly.

    numba watches only a function's own file, though it copies in the constants and functions of others.
    """
    reached, waiting = {path}, [path]
    while waiting:
        found = _read(waiting.pop())[1] - reached
        reached |= found
        waiting += found
    return hashlib.sha256(b"".join(sorted(_read(each)[0] for each in reached))).hexdigest()[:16]


@functools.cache
def _read(path: Path) -> tuple[bytes, frozenset[Path]]:
    """A module's digest, and the files that it imports."""
    text = "\n" + path.read_text("utf-8")
    imported: set[Path] = set()
    for module, names in _IMPORT.findall(text):
        place = INSTALLATION.joinpath(*module.split("."))
        if place.is_dir():  # a name taken from a package may be a module
            files = [place / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
            imported.update(file for file in files if file.is_file())
        else:
            imported.add(place.with_suffix(".py"))
    return hashlib.sha256(text.encode()).digest(), frozenset(imported)

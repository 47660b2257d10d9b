"""`@compiled`: numba, with a disk cache that is never stale and never in the way."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba

from sinnbot_runtime.folders import cache_folder
from sinnbot_runtime.numba_internals import NO_ALLOCATION, cache_in, cached_callback

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(
    r"\n *(?:from|import) ((?:bot|data|sinn|sinnbot_runtime|strategies)\b[\w.]*)(?: import (\([^)]*|.*))?"
)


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
    return dispatcher


def inlined(function: F) -> F:
    """A piece of a compiled loop. It cannot allocate, and so costs nothing to call. Never call it from Python."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **NO_ALLOCATION}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def specialised(function: F, *arguments: Any) -> F:
    """A compiled function for arguments of just these types. It no longer checks them, which takes microseconds."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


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
        place = _ROOT.joinpath(*module.split("."))
        if place.is_dir():  # a name taken from a package may be a module
            files = [place / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
            imported.update(file for file in files if file.is_file())
        else:
            imported.add(place.with_suffix(".py"))
    return hashlib.sha256(text.encode()).digest(), frozenset(imported)

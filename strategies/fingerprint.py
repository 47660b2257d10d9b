"""This module computes the fingerprint of a user's function: a digest of its code, closures, helpers and data.

The look-ahead check, the trial log and the cache of compiled steps all ask "is this the same strategy as before?". This
module gives the one answer.
"""

import copyreg
import functools
import hashlib
import io
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from data.bars import Bars
from sinnbot_runtime.folders import PACKAGES
from strategies.bytecode import attribute_names, captured_values, global_values, imported_names, uses
from strategies.user_modules import is_installed

_SCALARS = (int, float, complex, str, bytes, np.generic, types.NoneType)
# Code calls these methods without naming them.
_IMPLICIT_METHODS = ("__call__", "__getitem__", "__setitem__", "__getattr__", "__contains__", "__iter__", "__len__")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


class Dependency(NamedTuple):
    """One thing that a function takes from outside its arguments, and the first line that uses it."""

    name: str
    path: str
    line: int
    digest: str | None  # a digest of the dependency's content, or None if the content cannot be read


class Fingerprint(NamedTuple):
    """The identity of a function: one digest, with the dependencies and the helper functions that went into it."""

    digest: str  # the same in every process, and different once the code or anything that it uses has changed
    dependencies: tuple[Dependency, ...]
    functions: tuple[types.FunctionType, ...]  # every function of the user's that may be called

    @property
    def is_complete(self) -> bool:
        """Whether every dependency could be read. If not, an equal digest does not prove that nothing changed."""
        return all(each.digest is not None for each in self.dependencies)

    def first_change(self, other: "Fingerprint") -> Dependency | None:
        """Return the first dependency that differs in `other`, or None if the two fingerprints are equal."""
        if self.digest == other.digest:
            return None
        others = {(each.name, each.digest) for each in other.dependencies}
        changed = (each for each in self.dependencies if (each.name, each.digest) not in others)
        return next(changed, self.dependencies[0])


# The last fingerprint of each simple function, with the `_summary` that it was computed for. A sweep asks for the
# fingerprint once for every candidate.
_recent: dict[types.CodeType, tuple[list[Any], Fingerprint]] = {}


def fingerprint(value: Any) -> Fingerprint:
    """Return the fingerprint of a function, or of any other value, as it is now.

    A later call may give another fingerprint, if a list or other data that the function uses has changed.
    """
    package = user_package(value)
    summary = _summary(value, package) if isinstance(value, types.FunctionType) else None
    if summary is None:
        return _DependencyWalk(package).fingerprint(value)
    recent = _recent.get(value.__code__)
    if recent is None or recent[0] != summary:
        recent = _recent[value.__code__] = summary, _DependencyWalk(package).fingerprint(value)
    return recent[1]


def user_package(value: Any) -> str | None:
    """Return the top-level package that defines a function, or None if that is part of Python or sinnbot.

    This package counts as the user's code even if it is installed.
    """
    package = (getattr(getattr(value, "func", value), "__module__", None) or "").partition(".")[0]
    return None if package in PACKAGES or package in sys.stdlib_module_names else package


def is_library(definition: types.FunctionType | types.ModuleType | type, users_package: str | None) -> bool:
    """Return whether a function, module or class comes with Python, sinnbot or an installed package.

    `users_package` and `__main__` are the user's own code, and never count as libraries.
    """
    package = _module_name(definition).partition(".")[0]
    return package not in (users_package, "__main__") and _is_installed(package)


def _summary(
    function: types.FunctionType, package: str | None, callers: tuple[types.FunctionType, ...] = ()
) -> list[Any] | None:
    """Return a list of everything that decides a function's fingerprint, or None if the function is too complex.

    The list is far quicker to make than the fingerprint, so `fingerprint` compares it with the last one to skip the
    work. It exists only for a function that uses nothing but numbers, text, libraries and helpers that are as simple.
    `callers` holds the functions that led here, so that recursion ends.
    """
    if function in callers or function.__kwdefaults__ or vars(function) or imported_names(function.__code__):
        return None
    summary: list[Any] = [function.__code__, function.__code__.co_filename]
    values = global_values(function) | captured_values(function)
    for value in (*values.values(), *(function.__defaults__ or ())):
        if isinstance(value, _SCALARS):
            summary.append(repr(value))
        elif isinstance(value, types.FunctionType | types.ModuleType) and _is_identified_by_name(value, package):
            summary.append(value)
        elif isinstance(value, types.FunctionType) and (helper := _summary(value, package, (*callers, function))):
            summary.append(helper)
        else:
            return None
    return summary


def _is_identified_by_name(definition: types.FunctionType | types.ModuleType | type, package: str | None) -> bool:
    """Return whether a function, module or class is library code that a fingerprint can record by its name alone.

    A closure that a library made is not, because it may hold the user's own code.
    """
    return is_library(definition, package) and "<locals>" not in getattr(definition, "__qualname__", "")


@functools.cache
def _is_installed(package: str) -> bool:
    """Return whether the imported top-level `package` comes with Python or sinnbot, or is an installed library."""
    return is_installed(package, getattr(sys.modules.get(package), "__file__", None) or "")


def _module_name(definition: types.FunctionType | types.ModuleType | type) -> str:
    """Return the name of a module, or of the module in which a function or a class was defined."""
    return definition.__name__ if isinstance(definition, types.ModuleType) else definition.__module__ or ""


def _digest(parts: Any) -> str:
    """Return a short hash of `parts`, whose repr must be the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class _DependencyWalk:
    """Computes a fingerprint by visiting every value that can be reached from one function or object.

    Of a user's module or class, the walk takes only the members whose names appear in the code that it has visited.
    """

    def __init__(self, package: str | None) -> None:
        self._package = package
        self._functions: list[types.FunctionType] = []
        self._names = set(_IMPLICIT_METHODS)
        self._members: list[tuple[str, Any]] = []  # members of visited modules and classes that no code has named yet
        self._seen: dict[int, tuple[Any, str]] = {}  # keeping each value ensures that no other gets its id

    def fingerprint(self, root: Any) -> Fingerprint:
        """Visit `root` and every function of the user's that it leads to, and return the fingerprint of them all."""
        dependencies = []
        if isinstance(root, types.FunctionType):
            self._functions.append(root)
        else:
            dependencies += [Dependency(name, "", 0, digest) for name, digest in self._digests([("", root)])]
        for function in self._functions:  # the list grows as the walk meets more helpers
            dependencies += self._dependencies(function)
        digest = _digest([(each.name, each.digest) for each in dependencies])
        return Fingerprint(digest, tuple(dependencies), tuple(self._functions))

    def _dependencies(self, function: types.FunctionType) -> Iterator[Dependency]:
        """Yield a `Dependency` for the function's own code, and for each global, closure variable and import in it."""
        code = function.__code__
        lines = {use.name: use.line for use in reversed(uses(code))}
        self._names |= attribute_names(code)
        definition = code, function.__defaults__, function.__kwdefaults__, vars(function)
        values: list[tuple[str, Any]] = [(function.__name__, definition)]
        values += (global_values(function) | captured_values(function)).items()
        values += [(name, sys.modules.get(name, _NotImported())) for name in imported_names(code)]
        for name, digest in self._digests(values):
            yield Dependency(name, code.co_filename, lines.get(name, code.co_firstlineno), digest)

    def _digests(self, values: list[tuple[str, Any]]) -> Iterator[tuple[str, str | None]]:
        """Yield the name and the digest of each value, with None for a value that cannot be read.

        Visiting a user's module or class queues its members. Those that the code names are then yielded too.
        """
        while values:
            for name, value in values:
                if isinstance(value, type) and not is_library(value, self._package):
                    self._names.update(_CONSTRUCTORS)
                try:
                    digest = self._content(value)
                except Exception:  # an object has many ways to refuse to be read
                    digest = None
                yield name, digest
            values = [(name, value) for name, value in self._members if name in self._names]
            self._members = [(name, value) for name, value in self._members if name not in self._names]

    def _content(self, value: Any) -> str:
        """Return a text that stands for the content of `value`: the repr of a scalar, or else a digest of its parts."""
        if isinstance(value, _SCALARS):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # which ends the walk of a value that contains itself
            self._seen[id(value)] = value, _digest(self._parts(value))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        """Break a container, an array, code or an object into parts whose repr is the same in every process.

        Raise `TypeError` for a value whose content must not or cannot be recorded.
        """
        if isinstance(value, Bars | _NotImported):
            raise TypeError("Bars hold the whole history, and a module that is still to be imported is unknown.")
        if type(value) in (tuple, list):
            return type(value).__name__, [self._content(each) for each in value]
        if type(value) is dict:
            return [(self._content(key), self._content(each)) for key, each in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self._content, value))
        if isinstance(value, np.ndarray):
            cells = self._content(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return str(value.dtype), value.shape, cells
        if isinstance(value, pd.DataFrame | pd.Series):  # pandas rearranges their insides without changing a value
            return self._content([each.to_numpy() for each in (value, *value.axes)])
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, value.co_varnames, self._content(value.co_consts)
        if isinstance(value, types.FunctionType | types.ModuleType | type):
            return self._definition(value)
        return self._content(_object_state(value))

    def _definition(self, value: types.FunctionType | types.ModuleType | type) -> Any:
        """Return what stands for a function, module or class in a digest.

        Library code is recorded by name. A user's function, and the members of a user's module or class, are queued to
        be visited later.
        """
        if _is_identified_by_name(value, self._package):
            return _module_name(value), value.__name__
        if isinstance(value, types.FunctionType):
            if value not in self._functions:
                self._functions.append(value)
            return self._functions.index(value)
        self._members += vars(value).items()
        return self._content([getattr(value, "__bases__", None), vars(value).get("_fields")])


class _NotImported:
    """Stands for a module that a function imports when it runs, and has not imported yet."""


def _object_state(value: Any) -> Any:
    """Return the state that defines an object of a type that the fingerprint has no rule for, as pickle would store it.

    Properties, methods and wrapped functions are reduced to the functions inside them.
    """
    if isinstance(value, io.IOBase) and value.writable():  # a stream to print to decides nothing
        return None
    if isinstance(value, property | functools.cached_property):
        return value.fget if isinstance(value, property) else value.func
    if isinstance(value, types.MethodType):
        return value.__self__, value.__func__
    if isinstance(value, types.MappingProxyType):
        return dict(value)
    if (callable(value) or isinstance(value, classmethod)) and hasattr(value, "__wrapped__"):
        return value.__wrapped__  # a function that the user compiled or cached
    reduce = copyreg.dispatch_table.get(type(value))
    recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return getattr(value, "__module__", None), recipe
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]

"""What a step does, as a digest: its code, and the content of all that it takes from outside its arguments."""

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
from strategies.imports import is_installed
from strategies.stepping.uses import attribute_names, captured_values, outside_values, uses

_SCALARS = (int, float, complex, str, bytes, np.generic, types.NoneType)
_UNNAMED_METHODS = ("__call__", "__getitem__", "__setitem__", "__getattr__", "__contains__", "__iter__", "__len__")


class Taken(NamedTuple):
    """One thing that a step or a helper takes from outside, and the first line that does."""

    name: str
    path: str
    line: int
    content: str | None  # a digest. None if it cannot be had


class Fingerprint(NamedTuple):
    digest: str  # the same in every process, and different once the code or anything that it uses has changed
    taken: tuple[Taken, ...]
    functions: tuple[types.FunctionType, ...]  # the step, and each of the user's that it may call

    def first_change(self, other: "Fingerprint") -> Taken | None:
        if self.digest == other.digest:
            return None
        theirs = {(each.name, each.content) for each in other.taken}
        return next((each for each in self.taken if (each.name, each.content) not in theirs), self.taken[0])


def fingerprint(step: types.FunctionType) -> Fingerprint:
    """As things stand now: a list or a dict may hold something else later."""
    walk = _Walk(step)
    taken = tuple(walk.taken())
    return Fingerprint(_digest([(each.name, each.content) for each in taken]), taken, tuple(walk.functions))


def plain_form(function: types.FunctionType, callers: tuple[types.FunctionType, ...] = ()) -> list[Any] | None:
    """A quick stand-in for the fingerprint, if the step uses only numbers, text, libraries and helpers that do too."""
    if function in callers or function.__kwdefaults__ or vars(function):
        return None
    callers = *callers, function
    form: list[Any] = [function.__code__, function.__code__.co_filename]
    values = outside_values(function) | captured_values(function)
    for value in (*values.values(), *(function.__defaults__ or ())):
        if isinstance(value, _SCALARS):
            form.append(repr(value))
        elif isinstance(value, types.FunctionType | types.ModuleType) and is_library(_module_of(value), callers[0]):
            form.append(value)
        elif isinstance(value, types.FunctionType) and (helper := plain_form(value, callers)):
            form.append(helper)
        else:
            return None
    return form


def is_library(module_name: str | None, step: types.FunctionType) -> bool:
    """Whether it comes with Python, sinnbot or an installed package other than the step's: not the user's to edit."""
    package = (module_name or "").partition(".")[0]
    return package != (step.__module__ or "").partition(".")[0] and _is_installed(package)


@functools.cache
def _is_installed(package: str) -> bool:
    return is_installed(package, getattr(sys.modules.get(package), "__file__", None) or "")


def _module_of(value: types.FunctionType | types.ModuleType | type) -> str:
    return value.__name__ if isinstance(value, types.ModuleType) else value.__module__


def _digest(parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class _Walk:
    """From a step to all that it can reach. Of a module or a class, that is the members whose names its code has."""

    def __init__(self, step: types.FunctionType) -> None:
        self.functions = [step]
        self._names = set(_UNNAMED_METHODS)
        self._members: list[tuple[str, Any]] = []  # of the modules and classes met so far, and not yet taken
        self._seen: dict[int, tuple[Any, str]] = {}  # it keeps the value, so that no other gets its id

    def taken(self) -> Iterator[Taken]:
        for function in self.functions:  # which grows on the way
            code = function.__code__
            lines = {use.name: use.line for use in reversed(uses(code))}
            self._names |= attribute_names(code)
            own = code, function.__defaults__, function.__kwdefaults__, vars(function)
            values = [(function.__name__, own), *(outside_values(function) | captured_values(function)).items()]
            while values:
                for name, value in values:
                    yield Taken(name, code.co_filename, lines.get(name, code.co_firstlineno), self._try(value))
                values = [member for member in self._members if member[0] in self._names]
                self._members = [member for member in self._members if member[0] not in self._names]

    def _try(self, value: Any) -> str | None:
        try:
            return self._content(value)
        except Exception:  # an object has many ways to keep its content to itself
            return None

    def _content(self, value: Any) -> str:
        if isinstance(value, _SCALARS):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, _digest(self._parts(value))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, Bars):
            raise TypeError("all of history")
        if type(value) in (tuple, list):
            return type(value).__name__, [self._content(each) for each in value]
        if type(value) is dict:
            return [(self._content(key), self._content(each)) for key, each in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self._content, value))
        if isinstance(value, np.ndarray):
            cells = self._content(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return str(value.dtype), value.shape, cells
        if isinstance(value, pd.DataFrame | pd.Series):  # whose insides pandas rearranges as it likes
            return self._content([each.to_numpy() for each in (value, *value.axes)])
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, value.co_varnames, self._content(value.co_consts)
        if isinstance(value, types.FunctionType | types.ModuleType | type):
            return self._definition(value)
        return self._content(_ingredients(value))

    def _definition(self, value: types.FunctionType | types.ModuleType | type) -> Any:
        module = _module_of(value)
        if is_library(module, self.functions[0]):
            return module, value.__name__
        if isinstance(value, types.FunctionType):
            if value not in self.functions:
                self.functions.append(value)
            return self.functions.index(value)
        self._members += vars(value).items()
        return self._content([getattr(value, "__bases__", None), vars(value).get("_fields")])


def _ingredients(value: Any) -> Any:
    """What any other object is made of: as a rule, what pickle would store of it."""
    if isinstance(value, io.IOBase) and value.writable():  # a place to print to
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

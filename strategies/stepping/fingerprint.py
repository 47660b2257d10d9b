"""What a function does, as a digest: its code, and all that it takes from outside itself."""

import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np


def fingerprint(function: types.FunctionType) -> str:
    """The same in every process, and different once the code, or a constant or helper that it uses, has changed."""
    return hashlib.sha256(repr(list(_parts(function, set()))).encode()).hexdigest()[:24]


def outside_values(function: types.FunctionType) -> dict[str, Any]:
    """The globals that it names."""
    return {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}


def captured_values(function: types.FunctionType) -> dict[str, Any]:
    """The variables that it takes from the function around it."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}


def is_library(module_name: str | None) -> bool:
    """Whether it comes with Python, sinnbot or the libraries that numba knows, and so is not the user's to edit."""
    package = (module_name or "").partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "numba", "scipy", "pandas", "strategies")


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _parts(value: Any, seen: set[int], names: tuple[str, ...] = ()) -> Iterator[Any]:
    """`names` are the attributes that may be taken from it."""
    value = getattr(value, "py_func", value)  # a function that the user compiled
    if isinstance(value, int | float | complex | str | bytes | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", None), [list(_parts(each, seen)) for each in value]
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names, value.co_varnames, list(_parts(value.co_consts, seen))
    elif isinstance(value, types.FunctionType | types.ModuleType | type):
        module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
        if is_library(module):
            yield module, value.__name__
        elif not isinstance(value, types.FunctionType):
            yield [(name, list(_parts(vars(value)[name], seen))) for name in names if name in vars(value)]
        elif id(value) not in seen:
            seen.add(id(value))
            yield from _parts((value.__code__, value.__defaults__), seen)
            for name, used in (outside_values(value) | captured_values(value)).items():
                yield name, list(_parts(used, seen, tuple(_names(value.__code__))))
    else:  # such as a ufunc. A list or an object cannot be compiled, so nothing is stored for its contents
        yield type(value).__name__, getattr(value, "__name__", None)

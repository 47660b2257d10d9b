"""A strategy's keyword arguments are its parameters; their annotations say how to read a value for them."""

import inspect
import math
import typing
from collections.abc import Callable
from typing import Any

from sinnbot_runtime.errors import InputError


def read_value(label: str, kind: Any, value: Any) -> Any:
    if value is None or kind is None:
        return _guess(value)
    try:
        return _READERS[kind](value)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise InputError(f"{label} must be {_KINDS[kind]}, not {value!r}.") from None


def type_of(argument: inspect.Parameter) -> Any:
    """int, float, bool or str, from the annotation (which may be text, or optional) or else the default."""
    hint = argument.annotation
    names = (
        hint.split("|")
        if isinstance(hint, str)
        else [getattr(each, "__name__", "") for each in typing.get_args(hint) or [hint]]
    )
    for kind in _READERS:
        if kind.__name__ in map(str.strip, names):
            return kind
    # An unannotated 1 may well stand for 1.0, so a whole-number default settles nothing.
    return type(argument.default) if type(argument.default) in (bool, str, float) else None


def _whole(value: Any) -> int:
    if not float(value).is_integer():
        raise ValueError
    return value if type(value) is int else int(float(value))


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _yes_or_no(value: Any) -> bool:
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[str(value).lower()]


def _guess(value: Any) -> Any:
    if isinstance(value, str):
        for read in (int, float):
            try:
                return read(value)
            except ValueError:
                continue
    return value


_READERS: dict[Any, Callable[[Any], Any]] = {float: _finite, int: _whole, bool: _yes_or_no, str: str}
_KINDS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}

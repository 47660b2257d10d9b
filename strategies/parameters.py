"""This module converts values, such as the text after `--set`, to the types of a strategy's keyword arguments."""

import inspect
import math
import typing
from collections.abc import Callable
from typing import Any

from sinnbot_runtime.errors import InputError


def read_value(label: str, kind: Any, value: Any) -> Any:
    """Convert a parameter's `value` to `kind` (int, float, bool or str), or raise an `InputError` that names `label`.

    If `kind` is None the type is unknown, and text that spells a number becomes that number. None stays None.
    """
    if value is None or kind is None:
        return _number_if_possible(value)
    try:
        return _READERS[kind](value)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise InputError(f"{label} must be {_TYPE_DESCRIPTIONS[kind]}, not {value!r}.") from None


def parameter_type(argument: inspect.Parameter) -> Any:
    """Return the type of a strategy's parameter: int, float, bool or str, or None if the type is unknown.

    The type comes from the annotation, which may be a string or a union such as `int | None`, or else from the default.
    """
    annotation = argument.annotation
    if isinstance(annotation, str):
        names = [each.strip() for each in annotation.split("|")]
    else:
        names = [getattr(each, "__name__", "") for each in typing.get_args(annotation) or [annotation]]
    for kind in _READERS:
        if kind.__name__ in names:
            return kind
    # A default of 1 may well stand for 1.0, so a whole number does not settle the type.
    return type(argument.default) if type(argument.default) in (bool, str, float) else None


def _read_int(value: Any) -> int:
    """Convert a whole number in any form, such as 20.0 or "1e3", to an int. Raise `ValueError` for a fraction."""
    if not float(value).is_integer():
        raise ValueError
    return value if type(value) is int else int(float(value))


def _read_float(value: Any) -> float:
    """Convert a number or its text to a float. Raise `ValueError` for NaN or an infinity."""
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _read_bool(value: Any) -> bool:
    """Convert true, yes or 1 to True and false, no or 0 to False, in any case. Raise `KeyError` for anything else."""
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[str(value).lower()]


def _number_if_possible(value: Any) -> Any:
    """Convert text that spells an int or a float to that number, and return any other value unchanged."""
    if isinstance(value, str):
        for read in (int, float):
            try:
                return read(value)
            except ValueError:
                continue
    return value


_READERS: dict[Any, Callable[[Any], Any]] = {float: _read_float, int: _read_int, bool: _read_bool, str: str}
_TYPE_DESCRIPTIONS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}

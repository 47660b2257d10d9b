"""This module reads a function's bytecode to find the globals, closure variables and imports that the function uses.

The fingerprint of a strategy and the purity check of a step function both build on it.
"""

import contextlib
import dis
import functools
import itertools
import types
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple


class UseKind(Enum):
    """What a piece of code does with a name that is defined outside it."""

    READ = auto()
    ASSIGNED = auto()  # the name itself, or one of its items or attributes, is assigned or deleted
    DISCARDED = auto()  # the name is called, and the result is thrown away
    IMPORTED = auto()


class NameUse(NamedTuple):
    """One place in a function's code where a global, a closure variable or an imported module is used."""

    name: str
    attributes: tuple[str, ...]  # for `np.random.rand`, the name is "np" and the attributes are "random" and "rand"
    kind: UseKind
    line: int


_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_NAME_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF")
_ITEM_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")


@functools.lru_cache(maxsize=1024)
def uses(code: types.CodeType) -> tuple[NameUse, ...]:
    """Return every use of a global, a closure variable or an import in `code`, and in the functions nested in it."""
    return tuple(_find_uses(code, set(code.co_freevars)))


def attribute_names(code: types.CodeType) -> set[str]:
    """Return every attribute name that `code` or a function nested in it may read. Global names are mixed in."""
    return set(code.co_names).union(*map(attribute_names, _nested_code(code)))


@functools.lru_cache(maxsize=1024)
def imported_names(code: types.CodeType) -> tuple[str, ...]:
    """Return the modules that this code imports as it runs."""
    return tuple(use.name for use in uses(code) if use.kind == UseKind.IMPORTED)


def global_values(function: types.FunctionType) -> dict[str, Any]:
    """Return the current value of each global that the function's code mentions, by name. Builtins are left out."""
    names = (use.name for use in uses(function.__code__))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def captured_values(function: types.FunctionType) -> dict[str, Any]:
    """Return the current value of each of the function's closure variables, by name."""
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has not been given a value yet
            captured[name] = cell.cell_contents
    return captured


def _find_uses(code: types.CodeType, captured: set[str]) -> Iterator[NameUse]:
    """Yield a `NameUse` for each import, global and `captured` closure variable in `code` and its nested functions."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    # The assignment `peaks[name] = 1` and the call `buy(...)` begin at the same source position as the names `peaks`
    # and `buy`. So the position at which a name is loaded tells what the code goes on to do with that name.
    kind_at = {_source_position(each): UseKind.ASSIGNED for each in instructions if each.opname in _ITEM_STORES}
    for each, following in itertools.pairwise(instructions):
        if each.opname.startswith("CALL") and following.opname == "POP_TOP":
            kind_at[_source_position(each)] = UseKind.DISCARDED
    for i, each in enumerate(instructions):
        line, column = _source_position(each)
        is_outside = each.opname.endswith("_GLOBAL") or (each.opname.endswith("_DEREF") and each.argval in captured)
        if each.opname == "IMPORT_NAME":
            yield NameUse(each.argval, (), UseKind.IMPORTED, line)
        elif is_outside and each.opname in _NAME_STORES:
            yield NameUse(each.argval, (), UseKind.ASSIGNED, line)
        elif is_outside:
            loads = itertools.takewhile(lambda later: later.opname in _ATTRIBUTE_LOADS, instructions[i + 1 :])
            kind = UseKind.READ if column is None else kind_at.get((line, column), UseKind.READ)
            yield NameUse(each.argval, tuple(load.argval for load in loads), kind, line)
    for nested in _nested_code(code):
        yield from _find_uses(nested, captured & set(nested.co_freevars))


def _source_position(instruction: dis.Instruction) -> tuple[int, int | None]:
    """Return the line and the column at which an instruction's source text begins. The column may be unknown."""
    positions = instruction.positions or dis.Positions()
    return positions.lineno or 0, positions.col_offset


def _nested_code(code: types.CodeType) -> list[types.CodeType]:
    """Return the code of the functions, lambdas and comprehensions that are defined directly inside `code`."""
    return [each for each in code.co_consts if isinstance(each, types.CodeType)]

"""Reading a function's bytecode for what it does with the names that are not its own."""

import contextlib
import dis
import functools
import itertools
import types
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple


class How(Enum):
    READ = auto()
    ASSIGNED = auto()  # the name itself, or an item or attribute of it
    DROPPED = auto()  # called, and the result thrown away
    IMPORTED = auto()


class Use(NamedTuple):
    name: str
    attributes: tuple[str, ...]  # of `np.random.rand`, "random" and "rand"
    how: How
    line: int


_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_NAME_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF")
_PART_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")


@functools.lru_cache(maxsize=1024)
def uses(code: types.CodeType) -> tuple[Use, ...]:
    """Of globals, and of variables from the function around it. Those in its comprehensions and lambdas too."""
    return tuple(_uses(code, set(code.co_freevars)))


def attribute_names(code: types.CodeType) -> set[str]:
    """All that it may take from an object, and more."""
    return set(code.co_names).union(*map(attribute_names, _inner(code)))


@functools.lru_cache(maxsize=1024)
def imported_names(code: types.CodeType) -> tuple[str, ...]:
    """Return the modules that this code imports as it runs."""
    return tuple(use.name for use in uses(code) if use.how == How.IMPORTED)


def global_values(function: types.FunctionType) -> dict[str, Any]:
    """The globals that it names."""
    names = (use.name for use in uses(function.__code__))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def captured_values(function: types.FunctionType) -> dict[str, Any]:
    """The variables that it takes from the function around it."""
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has not been given a value yet
            captured[name] = cell.cell_contents
    return captured


def _uses(code: types.CodeType, captured: set[str]) -> Iterator[Use]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    # In the source, `peaks[name] = 1` and `buy(...)` begin where their first name does. That ties them to it.
    fates = {_start(each): How.ASSIGNED for each in instructions if each.opname in _PART_STORES}
    for each, following in itertools.pairwise(instructions):
        if each.opname.startswith("CALL") and following.opname == "POP_TOP":
            fates[_start(each)] = How.DROPPED
    for i, each in enumerate(instructions):
        line, column = _start(each)
        is_outside = each.opname.endswith("_GLOBAL") or (each.opname.endswith("_DEREF") and each.argval in captured)
        if each.opname == "IMPORT_NAME":
            yield Use(each.argval, (), How.IMPORTED, line)
        elif is_outside and each.opname in _NAME_STORES:
            yield Use(each.argval, (), How.ASSIGNED, line)
        elif is_outside:
            loads = itertools.takewhile(lambda later: later.opname in _ATTRIBUTE_LOADS, instructions[i + 1 :])
            how = How.READ if column is None else fates.get((line, column), How.READ)
            yield Use(each.argval, tuple(load.argval for load in loads), how, line)
    for inner in _inner(code):
        yield from _uses(inner, captured & set(inner.co_freevars))


def _start(instruction: dis.Instruction) -> tuple[int, int | None]:
    where = instruction.positions or dis.Positions()
    return where.lineno or 0, where.col_offset


def _inner(code: types.CodeType) -> list[types.CodeType]:
    return [each for each in code.co_consts if isinstance(each, types.CodeType)]

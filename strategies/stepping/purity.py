"""This module refuses a step function that is not pure.

A step's order must depend on its arguments alone, and must be its return value. So a step may not keep state between
calls, draw random numbers, read the clock, or reach the whole price history through a global.
"""

import datetime
import types
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

from sinnbot_runtime.errors import InputError
from strategies.bytecode import NameUse, UseKind, captured_values, global_values, uses
from strategies.failures import user_code_error_at
from strategies.fingerprint import Dependency, Fingerprint, fingerprint
from strategies.stepping.orders import buy, flatten, move_stops, sell
from strategies.stepping.signals import Signals

_BY_NAME = "Pass what the step needs to per_bar by name, and read it from bar."
_NO_MEMORY = (
    "but a step has no memory. Use position.best_price, entry_price or bars_held, "
    "or compute a signal such as rolling_high and pass it to per_bar."
)
_RANDOM_MODULES = ("random.", "_random.", "secrets.", "uuid.", "numpy.random.")
_MUTATING_METHODS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"}
_MUTATING_METHODS |= {"popleft", "remove", "reverse", "setdefault", "sort", "update"}

_passed: set[str] = set()  # the fingerprint digests of the steps whose code has passed the check
# When a run shows that a step changed a dependency, this maps the step's new digest to that dependency. Otherwise a
# step that remembers a peak could pass on its next run, where it finds the peak already set and so changes nothing.
_mutated_by_a_run: dict[str, Dependency] = {}


def check_purity(step: types.FunctionType, strategy: str) -> Fingerprint:
    """Return the step's fingerprint.

    Raise `InputError` if its code, or an earlier run, shows that the step is not pure.

    `strategy` is the name of the strategy that returned the step, for the message.
    """
    step_fingerprint = fingerprint(step)
    if step_fingerprint.digest not in _passed:
        _refuse_impure_code(step_fingerprint, strategy)
        _passed.add(step_fingerprint.digest)
    if step_fingerprint.digest in _mutated_by_a_run:
        raise _memory_error(strategy, _mutated_by_a_run[step_fingerprint.digest])
    return step_fingerprint


def _refuse_impure_code(step_fingerprint: Fingerprint, strategy: str) -> None:
    """Raise `InputError` at the first line of a step, or of its helpers, that breaks the rules for steps.

    A dependency whose content cannot be fingerprinted, such as the bars themselves, is refused too.
    """
    for function in step_fingerprint.functions:
        values = global_values(function) | captured_values(function)
        for use in uses(function.__code__):
            if mistake := _describe_mistake(use, _resolve_attributes(use, values)):
                raise user_code_error_at(strategy, mistake, function.__code__.co_filename, use.line)
    for dependency in step_fingerprint.dependencies:
        if dependency.digest is None:
            cause = f"the step uses {dependency.name}, which could show it the future. {_BY_NAME}"
            raise user_code_error_at(strategy, cause, dependency.path, dependency.line)


def refuse_changed_dependencies(signals: Signals) -> None:
    """Raise `InputError` if a global or closure variable of the step has changed since the strategy returned the step.

    This is called before a run. In a sweep, the strategy may have overwritten the variable for another candidate.
    """
    if dependency := signals.fingerprint.first_change(fingerprint(signals.step)):
        cause = f"{dependency.name} has changed since the strategy returned. {_BY_NAME}"
        raise user_code_error_at(signals.strategy, cause, dependency.path, dependency.line)


def refuse_stateful_step(signals: Signals) -> None:
    """Raise `InputError` if running the step changed any of its globals or closure variables.

    This is called after a run, to catch the changes that the step's code did not show, such as those made through a
    method or an alias.
    """
    now = fingerprint(signals.step)
    if dependency := signals.fingerprint.first_change(now):
        _mutated_by_a_run[now.digest] = dependency
        raise _memory_error(signals.strategy, dependency)


def _memory_error(strategy: str, dependency: Dependency) -> InputError:
    """Return the error for a step that keeps state by changing `dependency`, pointing at the line that uses it."""
    return user_code_error_at(
        strategy, f"the step changes {dependency.name}, {_NO_MEMORY}", dependency.path, dependency.line
    )


def _resolve_attributes(use: NameUse, values: dict[str, Any]) -> list[Any]:
    """Return the objects along a dotted name. For `np.random.rand` they are `np`, `np.random` and the function `rand`.

    `values` holds the globals and closure variables by name. Only attributes of modules and classes are followed,
    because reading an attribute of any other object could run the user's code.
    """
    chain = [values.get(use.name)]
    for attribute in use.attributes:
        if not isinstance(chain[-1], types.ModuleType | type):
            break
        chain.append(getattr(chain[-1], attribute, None))
    return chain


def _describe_mistake(use: NameUse, chain: list[Any]) -> str | None:
    """Return the message for a use of a name that a step function is not allowed, or None if the use is harmless.

    `chain` holds the objects along the dotted name, as far as `_resolve_attributes` could follow it.
    """
    value = chain[-1]
    unresolved = use.attributes[len(chain) - 1 :]  # for `peaks.append`, this is ("append",)
    if use.kind == UseKind.IMPORTED:
        return f"the step imports {use.name} as it runs. Move that to the top of the file."
    is_collection = isinstance(value, MutableMapping | MutableSequence | MutableSet)
    if use.kind == UseKind.ASSIGNED or (is_collection and _MUTATING_METHODS.intersection(unresolved[:1])):
        return f"the step changes {use.name}, {_NO_MEMORY}"
    if any(f"{_module_of(each)}.".startswith(_RANDOM_MODULES) for each in chain):
        return (
            "the step draws random numbers, so no two runs would agree. "
            "Draw an array of them from a seed, and pass it to per_bar by name."
        )
    if _is_clock(value):
        return "the step reads the clock, which is not the bar's time. Pass what it needs of bars.times to per_bar."
    if use.kind == UseKind.DISCARDED and _makes_orders(value):
        return "this order is thrown away. Only what the step returns is placed: write return before it."
    return None


def _module_of(value: Any) -> Any:
    """Return the name of the module that defines `value`. For a bound method, that is the module of its owner."""
    if isinstance(value, types.BuiltinMethodType | types.MethodType):
        value = value.__self__
    if isinstance(value, types.ModuleType):
        return value.__name__
    return getattr(value, "__module__", type(value).__module__)


def _is_clock(value: Any) -> bool:
    """Return whether `value` is a function that reads the current time, such as `time.time` or `datetime.now`."""
    if not isinstance(value, types.BuiltinMethodType | types.MethodType):
        return False
    if isinstance(value.__self__, type) and issubclass(value.__self__, datetime.date):
        return value.__name__ in ("now", "utcnow", "today")
    return _module_of(value) == "time" and value.__name__ != "sleep"


def _makes_orders(value: Any) -> bool:
    """Return whether `value` is `buy`, `sell`, `flatten` or `move_stops`, or a function that refers to one of them."""
    if not isinstance(value, types.FunctionType):
        return False
    named = value, *global_values(value).values()
    return any(each is order for each in named for order in (buy, sell, flatten, move_stops))

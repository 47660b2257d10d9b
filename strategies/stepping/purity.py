"""A step's answer must follow from its arguments alone, and be what it returns. Anything else is refused here."""

import datetime
import types
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

from sinnbot_runtime.errors import InputError
from strategies.bytecode import How, Use, captured_values, global_values, uses
from strategies.failures import failure_at
from strategies.fingerprint import Dependency, Fingerprint, fingerprint
from strategies.stepping.orders import buy, flatten, move_stops, sell
from strategies.stepping.signals import Signals

_BY_NAME = "Pass what the step needs to per_bar by name, and read it from bar."
_NO_MEMORY = (
    "but a step has no memory. Use position.best_price, entry_price or bars_held, "
    "or compute a signal such as rolling_high and pass it to per_bar."
)
_CHANCE = ("random.", "_random.", "secrets.", "uuid.", "numpy.random.")
_CHANGING_METHODS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"}
_CHANGING_METHODS |= {"popleft", "remove", "reverse", "setdefault", "sort", "update"}

_passed: set[str] = set()  # the fingerprints of the steps whose code has been examined
# For each fingerprint that a run left behind by changing something, what it changed. A step that remembers a peak may
# find that peak already set on its next run, and so change nothing.
_left_by_a_run: dict[str, Dependency] = {}


def examine(step: types.FunctionType, strategy: str) -> Fingerprint:
    """Return the step's fingerprint. Raise an error if its code or its dependencies show that it is not pure."""
    found = fingerprint(step)
    if found.digest not in _passed:
        _refuse_mistakes(found, strategy)
        _passed.add(found.digest)
    if found.digest in _left_by_a_run:
        raise _remembers(strategy, _left_by_a_run[found.digest])
    return found


def _refuse_mistakes(found: Fingerprint, strategy: str) -> None:
    for function in found.functions:
        values = global_values(function) | captured_values(function)
        for use in uses(function.__code__):
            if mistake := _mistake(use, _named(use, values)):
                raise failure_at(strategy, mistake, function.__code__.co_filename, use.line)
    for dependency in found.dependencies:
        if dependency.digest is None:
            cause = f"the step uses {dependency.name}, which could show it the future. {_BY_NAME}"
            raise failure_at(strategy, cause, dependency.path, dependency.line)


def refuse_stale(signals: Signals) -> None:
    """Before a run. In a sweep, the strategy may since have set a global for another candidate."""
    if taken := signals.fingerprint.first_change(fingerprint(signals.step)):
        cause = f"{taken.name} has changed since the strategy returned. {_BY_NAME}"
        raise failure_at(signals.strategy, cause, taken.path, taken.line)


def refuse_memory(signals: Signals) -> None:
    """After a run, for the changes that its code did not show, such as those through a method or another name."""
    now = fingerprint(signals.step)
    if taken := signals.fingerprint.first_change(now):
        _left_by_a_run[now.digest] = taken
        raise _remembers(signals.strategy, taken)


def _remembers(strategy: str, taken: Dependency) -> InputError:
    return failure_at(strategy, f"the step changes {taken.name}, {_NO_MEMORY}", taken.path, taken.line)


def _named(use: Use, values: dict[str, Any]) -> list[Any]:
    """Of `np.random.rand`, all three. It stops at an object, whose attributes could run the user's code."""
    chain = [values.get(use.name)]
    for attribute in use.attributes:
        if not isinstance(chain[-1], types.ModuleType | type):
            break
        chain.append(getattr(chain[-1], attribute, None))
    return chain


def _mistake(use: Use, chain: list[Any]) -> str | None:
    value, left = chain[-1], use.attributes[len(chain) - 1 :]
    if use.how == How.IMPORTED:
        return f"the step imports {use.name} as it runs. Move that to the top of the file."
    is_collection = isinstance(value, MutableMapping | MutableSequence | MutableSet)
    if use.how == How.ASSIGNED or (is_collection and _CHANGING_METHODS.intersection(left[:1])):
        return f"the step changes {use.name}, {_NO_MEMORY}"
    if any(f"{_home(each)}.".startswith(_CHANCE) for each in chain):
        return (
            "the step draws random numbers, so no two runs would agree. "
            "Draw an array of them from a seed, and pass it to per_bar by name."
        )
    if _is_clock(value):
        return "the step reads the clock, which is not the bar's time. Pass what it needs of bars.times to per_bar."
    if use.how == How.DROPPED and _makes_orders(value):
        return "this order is thrown away. Only what the step returns is placed: write return before it."
    return None


def _home(value: Any) -> Any:
    """The module that it comes from."""
    if isinstance(value, types.BuiltinMethodType | types.MethodType):
        value = value.__self__
    if isinstance(value, types.ModuleType):
        return value.__name__
    return getattr(value, "__module__", type(value).__module__)


def _is_clock(value: Any) -> bool:
    if not isinstance(value, types.BuiltinMethodType | types.MethodType):
        return False
    if isinstance(value.__self__, type) and issubclass(value.__self__, datetime.date):
        return value.__name__ in ("now", "utcnow", "today")
    return _home(value) == "time" and value.__name__ != "sleep"


def _makes_orders(value: Any) -> bool:
    """Whether it is one of the four, or a helper that names one."""
    if not isinstance(value, types.FunctionType):
        return False
    named = value, *global_values(value).values()
    return any(each is order for each in named for order in (buy, sell, flatten, move_stops))

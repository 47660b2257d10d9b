"""A step's answer must follow from its arguments alone, and be what it returns. Anything else is refused here."""

import datetime
import types
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

from sinnbot_runtime.errors import InputError
from strategies.failures import failure_at
from strategies.stepping.fingerprint import Fingerprint, Taken, fingerprint, plain_form
from strategies.stepping.orders import buy, flatten, move_stops, sell
from strategies.stepping.signals import Signals
from strategies.stepping.uses import How, Use, captured_values, outside_values, uses

_BY_NAME = "Pass what the step needs to per_bar by name, and read it from bar."
_NO_MEMORY = (
    "but a step has no memory. Use position.best_price, entry_price or bars_held, "
    "or compute a signal such as rolling_high and pass it to per_bar."
)
_CHANCE = ("random.", "_random.", "secrets.", "uuid.", "numpy.random.")
_CHANGING_METHODS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"}
_CHANGING_METHODS |= {"popleft", "remove", "reverse", "setdefault", "sort", "update"}

_passed: dict[types.CodeType, tuple[list[Any], Fingerprint]] = {}  # each step's last, so that a sweep examines it once
_left_by_a_run: dict[str, Taken] = {}  # by fingerprint. The next run may find its peak set, and change nothing


def examine(step: types.FunctionType, strategy: str) -> Fingerprint:
    """Its fingerprint, unless its code or what it takes from outside shows a mistake."""
    if (form := plain_form(step)) is None:
        return _examine(step, strategy)
    last = _passed.get(step.__code__)
    if last is None or last[0] != form:
        last = _passed[step.__code__] = form, _examine(step, strategy)
    return last[1]


def _examine(step: types.FunctionType, strategy: str) -> Fingerprint:
    found = fingerprint(step)
    for function in found.functions:
        values = outside_values(function) | captured_values(function)
        for use in uses(function.__code__):
            if mistake := _mistake(use, _named(use, values)):
                raise failure_at(strategy, mistake, function.__code__.co_filename, use.line)
    for taken in found.taken:
        if taken.content is None:
            cause = f"the step uses {taken.name}, which could show it the future. {_BY_NAME}"
            raise failure_at(strategy, cause, taken.path, taken.line)
    if found.digest in _left_by_a_run:
        raise _remembers(strategy, _left_by_a_run[found.digest])
    return found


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


def _remembers(strategy: str, taken: Taken) -> InputError:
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
    named = value, *outside_values(value).values()
    return any(each is order for each in named for order in (buy, sell, flatten, move_stops))

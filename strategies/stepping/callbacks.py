"""A `step` function behind a C pointer, which is how the engine's compiled loop calls it.

It is machine code where numba can make it so, and otherwise the Python function itself. Either way it reads one
array of floats (the position's fields, the account's, the bar's) and writes a `Request` into another.
"""

import collections
import contextlib
import ctypes
import functools
import inspect
import linecache
import operator
import re
import sys
import types
import warnings
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numba
from numba.extending import lower_builtin, overload

from sinnbot_runtime.compiling import callback
from sinnbot_runtime.errors import InputError
from strategies.bytecode import captured_values, global_values
from strategies.fingerprint import fingerprint, is_library, own_package
from strategies.stepping.orders import Request
from strategies.stepping.purity import refuse_stale
from strategies.stepping.signals import PRICES, Account, Position, Signals

FIRST_PRICE = len(Position._fields) + len(Account._fields)  # where the bar begins among the inputs
CLOSE = FIRST_PRICE + PRICES.index("close")
MOST_VARIANTS = 3  # compilations of one function, when the variables that it captures keep changing
Fields = tuple[tuple[str, type], ...]

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_POINTER = ctypes.CFUNCTYPE(ctypes.c_int32, _DOUBLES, _DOUBLES)
_SIGNATURE = numba.int32(numba.types.CPointer(numba.float64), numba.types.CPointer(numba.float64))
_ADAPTER = """
def adapt(inputs, outputs):
    return write(step({bar}, {position}, {account}), inputs[{close}], outputs)

def guarded(inputs, outputs):
    try:
        return adapt(inputs, outputs)
    except Exception:
        return FAILURE
"""


# numba does not read `Position.__bool__`. These are for that one type, and leave other named tuples alone.
_POSITION = numba.typeof(Position(*(kind() for kind in Position.__annotations__.values())))


@lower_builtin(bool, _POSITION)  # type: ignore[untyped-decorator]
def _holds(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.compile_internal(builder, Position.__bool__, signature, arguments)


@overload(operator.not_)
def _is_flat(position):  # type: ignore[no-untyped-def]  # numba wants the same annotations as the lambda's
    return (lambda position: position.shares == 0) if position == _POSITION else None


class Outcome(IntEnum):
    NOTHING = 0
    ORDER = 1
    FAILURE = 2


class BadAnswer(InputError):
    """The step returned, so no line of it is in the traceback."""


class Callback:
    def __init__(self, step: types.FunctionType, fields: Fields, compiled: Any, note: str) -> None:
        self._step, self._fields, self.note = step, fields, note
        self.is_compiled = compiled is not None
        self._failure: BaseException | None = None
        self._code = compiled or _POINTER(self._call)
        self.address = int(compiled.address if compiled else ctypes.cast(self._code, ctypes.c_void_p).value or 0)

    @functools.cached_property
    def _adapt(self) -> Callable[[Any, Any], int]:
        return _adapter(self._step, self._fields)["adapt"]  # type: ignore[no-any-return]

    def raise_interruption(self) -> None:
        """Ctrl-C, if that is what stopped it."""
        if isinstance(self._failure, KeyboardInterrupt):
            raise self.failure([])

    def failure(self, inputs: list[float]) -> BaseException:
        """What it raised on these inputs. Machine code keeps no traceback, so then Python runs it again."""
        if self._failure is None:
            self._call(inputs, [0.0] * len(Request._fields))
        failure, self._failure = self._failure, None
        return failure or ArithmeticError("it fails when compiled, though not as Python")

    def line_of_order(self, inputs: list[float]) -> tuple[str, int]:
        """The file and the line at which it returns, on these inputs."""
        code, lines, before = self._step.__code__, [], sys.getprofile()

        def watch(frame: types.FrameType, event: str, _: object) -> None:
            if event == "return" and frame.f_code is code:
                lines.append(frame.f_lineno)

        sys.setprofile(watch)
        try:
            with contextlib.suppress(BadAnswer):
                self._adapt(inputs, [0.0] * len(Request._fields))
        finally:
            sys.setprofile(before)
        return code.co_filename, lines[-1]

    def _call(self, inputs: Any, outputs: Any) -> int:
        try:
            return int(self._adapt(inputs, outputs))
        except BaseException as error:  # Ctrl-C too, which cannot pass through compiled code
            self._failure = error
            return Outcome.FAILURE


_compiled: dict[tuple[str, Fields], tuple[Any, str]] = {}  # the machine code, or else what prevented it
_variants: collections.Counter[types.CodeType] = collections.Counter()


def callback_for(signals: Signals) -> Callback:
    """Compiled once for each step and set of names, whatever their values."""
    step, fields = signals.step, signals.fields
    key = signals.fingerprint.digest, fields
    if key not in _compiled:
        refuse_stale(signals)
        _compiled[key] = _try_compiling(step, fields)
    compiled, obstacle = _compiled[key]
    note = f"{step.__name__} ran as plain Python, which is slower, because of {obstacle}" if obstacle else ""
    return Callback(step, fields, compiled, note)


def _try_compiling(step: types.FunctionType, fields: Fields) -> tuple[Any, str]:
    if captured := captured_values(step):
        _variants[step.__code__] += 1
        if _variants[step.__code__] > MOST_VARIANTS:  # as in a sweep, where compiling would take far the longest
            return None, f"what it takes from around it: {', '.join(captured)}. Pass that to per_bar by name."
    try:
        return _compile(step, fields), ""
    except Exception as error:  # numba has many ways to say no
        return None, _obstacle_in(step, error)


def _adapter(step: Callable[..., Any], fields: Fields) -> dict[str, Any]:
    """Source is the one way to give numba tuples whose fields are known only now. It holds no text of the user's."""
    kinds = [*Position.__annotations__.values(), *Account.__annotations__.values(), *[float] * len(PRICES)]
    values = [f"{kind.__name__}(inputs[{i}])" for i, kind in enumerate([*kinds, *(kind for _, kind in fields)])]
    source = _ADAPTER.format(
        close=CLOSE,
        bar=f"Bar({', '.join(values[FIRST_PRICE:])})",
        position=f"Position({', '.join(values[: len(Position._fields)])})",
        account=f"Account({', '.join(values[len(Position._fields) : FIRST_PRICE])})",
    )
    names = {"step": step, "Bar": _bar_type(fields), "Position": Position, "Account": Account}
    names |= {"__name__": __name__, "write": _write_checked, "FAILURE": Outcome.FAILURE.value}
    exec(compile(source, __file__, "exec"), names)
    return names


@functools.cache
def _bar_type(fields: Fields) -> type:
    return collections.namedtuple("Bar", [*PRICES, *(name for name, _ in fields)])


def _write(request: Request | None, close: float, outputs: Any) -> int:
    if request is None:
        return Outcome.NOTHING.value
    for price in request.limit_price, request.stop_price, request.stop_loss_price, request.take_profit_price:
        if 0 < price < min(1.0, close / 100):
            raise BadAnswer("its order has a fraction where a price belongs. 5% under the close is bar.close * 0.95.")
    outputs[0], outputs[1], outputs[2] = request.action, request.weight, request.shares
    outputs[3], outputs[4] = request.limit_price, request.stop_price
    outputs[5], outputs[6] = request.stop_loss_price, request.take_profit_price
    outputs[7], outputs[8], outputs[9] = request.at_close, request.good_for, request.priority
    return Outcome.ORDER.value


def _write_checked(request: Any, close: float, outputs: Any) -> int:
    if not isinstance(request, Request | None):
        raise BadAnswer(f"it returned {_in_words(request)}, but must return one order, such as flatten(), or nothing.")
    return _write(request, close, outputs)


def _in_words(answer: Any) -> str:
    if isinstance(answer, types.FunctionType):
        return f"{answer.__name__} without calling it"
    if isinstance(answer, tuple | list):
        return f"a {type(answer).__name__} of {len(answer)}"
    return repr(answer) if isinstance(answer, int | float | str) else f"a value of type {type(answer).__name__}"


def _compile(step: types.FunctionType, fields: Fields) -> Any:
    names = _adapter(_jitted(step, step, {}), fields)
    names["write"] = numba.njit(_write)
    names["adapt"] = numba.njit(names["adapt"])
    with warnings.catch_warnings(action="ignore"):
        return callback(names["guarded"], _SIGNATURE, f"{fingerprint(step).digest} {fields}")


def _jitted(value: Any, step: types.FunctionType, done: dict[int, Any]) -> Any:
    """A user's function, and each of theirs that it calls, as numba's. Anything else as it is."""
    if not isinstance(value, types.FunctionType) or is_library(value, own_package(step)):
        return value
    if id(value) not in done:
        names, cells = {"__name__": __name__}, tuple(types.CellType() for _ in value.__closure__ or ())
        copy = types.FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
        done[id(value)] = numba.njit(boundscheck=True)(copy)
        names |= {name: _jitted(used, step, done) for name, used in global_values(value).items()}
        for cell, used in zip(cells, captured_values(value).values(), strict=True):
            cell.cell_contents = _jitted(used, step, done)
    return done[id(value)]


def _obstacle_in(step: types.FunctionType, error: Exception) -> str:
    """The first of the user's lines that numba's message points at."""
    path = inspect.getfile(step)
    name = re.escape(path.replace("\\", "/").rpartition("/")[2])
    match = re.search(rf'(?<![\w.-]){name}(?:", line | \(|:)(\d+)', str(error))
    line = int(match[1]) if match else step.__code__.co_firstlineno
    return f"line {line} of {path}: {linecache.getline(path, line).strip()}"

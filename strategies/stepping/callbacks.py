"""This module puts a user's `step` function behind a C pointer, through which the engine's compiled loop calls it.

The pointer leads to machine code if numba can compile the step, and otherwise to the Python function itself. Either way
the callback reads one array of floats (the fields of the position, the account and the bar, in that order), writes a
`Request` into another, and returns an `StepOutcome`.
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
from strategies.fingerprint import fingerprint, is_library, user_package
from strategies.stepping.orders import Request
from strategies.stepping.purity import refuse_changed_dependencies
from strategies.stepping.signals import PRICES, Signals, StepAccount, StepPosition

BAR_OFFSET = len(StepPosition._fields) + len(StepAccount._fields)  # where the bar's fields begin in the inputs
CLOSE = BAR_OFFSET + PRICES.index("close")  # the index of the bar's close in the inputs
MAX_COMPILATIONS = 3  # a step whose closure variables keep changing runs as Python after this many compilations
Fields = tuple[tuple[str, type], ...]

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_POINTER = ctypes.CFUNCTYPE(ctypes.c_int32, _DOUBLES, _DOUBLES)
_SIGNATURE = numba.int32(numba.types.CPointer(numba.float64), numba.types.CPointer(numba.float64))
_ADAPTER = """
def adapt(inputs, outputs):
    return write(step(make_bar({bar}), make_position({position}), make_account({account})), inputs[{close}], outputs)

def guarded(inputs, outputs):
    try:
        return adapt(inputs, outputs)
    except Exception:
        return FAILURE
"""


# numba ignores `StepPosition.__bool__`, so the next two functions teach it `if position` and `not position`.
# They apply to this one type, and leave other named tuples alone.
_POSITION = numba.typeof(StepPosition(*(kind() for kind in StepPosition.__annotations__.values())))


@lower_builtin(bool, _POSITION)  # type: ignore[untyped-decorator]
def _compile_position_bool(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Generate the machine code for `bool(position)` in a compiled step, so that it is true only if shares are held."""
    return context.compile_internal(builder, StepPosition.__bool__, signature, arguments)


@overload(operator.not_)
def _compile_position_not(position):  # type: ignore[no-untyped-def]  # numba wants the lambda's annotations here
    """Give numba the implementation of `not position` for a compiled step. For any other type, return None."""
    return (lambda position: position.shares == 0) if position == _POSITION else None


class StepOutcome(IntEnum):
    """What one call of a step function tells the engine: it returned nothing, it returned an order, or it raised."""

    NOTHING = 0
    ORDER = 1
    FAILURE = 2


class InvalidOrderError(InputError):
    """A step function returned something other than a valid order. No line of the step is in this error's traceback."""


class StepCallback:
    """A step function as a C function, whose `address` stays valid for as long as this object is kept.

    `compiled` is the step's machine code, or None to call the step as Python. `note` then tells the user why.
    """

    def __init__(self, step: types.FunctionType, fields: Fields, compiled: Any, note: str) -> None:
        self._step = step
        self._fields = fields
        self.note = note
        self.is_compiled = compiled is not None
        self._failure: BaseException | None = None
        self._code = compiled or _POINTER(self._call)
        self.address = int(compiled.address if compiled else ctypes.cast(self._code, ctypes.c_void_p).value or 0)

    @functools.cached_property
    def _adapt(self) -> Callable[[Any, Any], int]:
        """The Python function that unpacks the inputs, calls the step, and writes its order to the outputs."""
        return _adapter_namespace(self._step, self._fields)["adapt"]  # type: ignore[no-any-return]

    def raise_interruption(self) -> None:
        """Raise the `KeyboardInterrupt` that stopped the step, if any. It could not pass through the compiled loop."""
        if isinstance(self._failure, KeyboardInterrupt):
            raise self.failure([])

    def failure(self, inputs: list[float]) -> BaseException:
        """Return the exception that the step raised on these inputs, and clear the stored copy.

        Machine code keeps no exception, so a compiled step is run again as Python to get one with a traceback.
        """
        if self._failure is None:
            self._call(inputs, [0.0] * len(Request._fields))
        failure = self._failure
        self._failure = None
        return failure or ArithmeticError("it fails when compiled, though not as Python")

    def line_of_order(self, inputs: list[float]) -> tuple[str, int]:
        """Run the step again as Python on these inputs, and return the file and the line at which it returns.

        The error for an invalid order points the user at that line.
        """
        code = self._step.__code__
        lines = []
        previous_profiler = sys.getprofile()

        def note_return(frame: types.FrameType, event: str, _: object) -> None:
            """Record the line number whenever the step returns. Python calls this as its profiler."""
            if event == "return" and frame.f_code is code:
                lines.append(frame.f_lineno)

        sys.setprofile(note_return)
        try:
            with contextlib.suppress(InvalidOrderError):
                self._adapt(inputs, [0.0] * len(Request._fields))
        finally:
            sys.setprofile(previous_profiler)
        return code.co_filename, lines[-1]

    def _call(self, inputs: Any, outputs: Any) -> int:
        """Call the step as Python and return the `StepOutcome`.

        An exception, even Ctrl-C, cannot pass through the engine's compiled loop, so it is stored for `failure`.
        """
        try:
            return int(self._adapt(inputs, outputs))
        except BaseException as error:
            self._failure = error
            return StepOutcome.FAILURE


# For each step's digest and signal fields, this holds the machine code, or else None and what prevented compiling.
_compiled: dict[tuple[str, Fields], tuple[Any, str]] = {}
_compilations: collections.Counter[types.CodeType] = collections.Counter()


def callback_for(signals: Signals) -> StepCallback:
    """Return the callback through which the engine calls a per-bar strategy's step, compiling the step if possible.

    A step is compiled once for each set of signal names and types, whatever the signals' values are.
    """
    step = signals.step
    fields = signals.fields
    key = signals.fingerprint.digest, fields
    if key not in _compiled:
        refuse_changed_dependencies(signals)
        _compiled[key] = _try_compiling(step, fields)
    compiled, obstacle = _compiled[key]
    note = f"{step.__name__} ran as plain Python, which is slower, because of {obstacle}" if obstacle else ""
    return StepCallback(step, fields, compiled, note)


def _try_compiling(step: types.FunctionType, fields: Fields) -> tuple[Any, str]:
    """Return the step's machine code and "", or else None and a text that tells the user what prevented compiling."""
    if captured := captured_values(step):
        _compilations[step.__code__] += 1
        if _compilations[step.__code__] > MAX_COMPILATIONS:  # a sweep would spend most of its time compiling
            return None, f"the enclosing function's variables {', '.join(captured)}. Pass them to per_bar by name."
    try:
        return _compile(step, fields), ""
    except Exception as error:  # numba raises many kinds of error for code that it cannot compile
        return None, _uncompilable_line(step, error)


def _adapter_namespace(step: Callable[..., Any], fields: Fields) -> dict[str, Any]:
    """Generate the functions that connect a step to the engine's float arrays, and return the globals that hold them.

    `adapt` builds the step's three arguments from the inputs, calls the step and writes its order to the outputs.
    `guarded` calls `adapt` and turns an exception into a failure code. They are generated as source because numba
    has no other way to build a tuple whose fields are known only now. That source holds no text of the user's.
    """
    kinds = [*StepPosition.__annotations__.values(), *StepAccount.__annotations__.values(), *[float] * len(PRICES)]
    kinds += [kind for _, kind in fields]
    values = [f"{kind.__name__}(inputs[{i}])" for i, kind in enumerate(kinds)]
    account_start = len(StepPosition._fields)
    source = _ADAPTER.format(
        close=CLOSE,
        position=", ".join(values[:account_start]),
        account=", ".join(values[account_start:BAR_OFFSET]),
        bar=", ".join(values[BAR_OFFSET:]),
    )
    names = {
        "__name__": __name__,
        "step": step,
        "make_bar": _bar_type(fields),
        "make_position": StepPosition,
        "make_account": StepAccount,
        "write": _check_and_write_request,
        "FAILURE": StepOutcome.FAILURE.value,
    }
    exec(compile(source, __file__, "exec"), names)
    return names


@functools.cache
def _bar_type(fields: Fields) -> type:
    """Return the named tuple class for a step's `bar` argument: the five price fields, and then the given signals."""
    return collections.namedtuple("Bar", [*PRICES, *(name for name, _ in fields)])


def _write_request(request: Request | None, close: float, outputs: Any) -> int:
    """Copy the order that a step returned into the engine's `outputs`, field by field, and return the `StepOutcome`.

    A price under both 1 and a hundredth of the `close` is refused, because the user surely meant a fraction.
    """
    if request is None:
        return StepOutcome.NOTHING.value
    prices = request.limit_price, request.stop_price, request.stop_loss_price, request.take_profit_price
    for price in prices:
        if 0 < price < min(1.0, close / 100):
            raise InvalidOrderError(
                "its order has a fraction where a price belongs. 5% under the close is bar.close * 0.95."
            )
    values = (
        request.action,
        request.weight,
        request.shares,
        *prices,
        request.at_close,
        request.good_for,
        request.priority,
    )
    for i, value in enumerate(values):
        outputs[i] = value
    return StepOutcome.ORDER.value


def _check_and_write_request(request: Any, close: float, outputs: Any) -> int:
    """Write what a Python step returned to the engine's `outputs`, or refuse it unless it is an order or None.

    A compiled step needs no such check, because numba refuses to compile one that returns anything else.
    """
    if not isinstance(request, Request | None):
        returned = _describe_value(request)
        raise InvalidOrderError(f"it returned {returned}, but must return one order, such as flatten(), or nothing.")
    return _write_request(request, close, outputs)


def _describe_value(answer: Any) -> str:
    """Describe a wrong return value of a step function for an error message, such as "a list of 2"."""
    if isinstance(answer, types.FunctionType):
        return f"{answer.__name__} without calling it"
    if isinstance(answer, tuple | list):
        return f"a {type(answer).__name__} of {len(answer)}"
    return repr(answer) if isinstance(answer, int | float | str) else f"a value of type {type(answer).__name__}"


def _compile(step: types.FunctionType, fields: Fields) -> Any:
    """Compile a step and its adapter to a C callback, or load them from the disk cache. Raise if numba cannot."""
    names = _adapter_namespace(_jitted(step, step, {}), fields)
    names["write"] = numba.njit(_write_request)
    names["adapt"] = numba.njit(names["adapt"])
    with warnings.catch_warnings(action="ignore"):
        return callback(names["guarded"], _SIGNATURE, f"{fingerprint(step).digest} {fields}")


def _jitted(value: Any, step: types.FunctionType, done: dict[int, Any]) -> Any:
    """Return a numba version of `value` if it is one of the user's functions, and otherwise `value` itself.

    Compiled code can call only compiled functions. So the function is copied, and in the copy's globals and closure
    each of the user's helpers is replaced in the same way. `done` holds the copies by id, which ends recursion.
    """
    if not isinstance(value, types.FunctionType) or is_library(value, user_package(step)):
        return value
    if id(value) not in done:
        names = {"__name__": __name__}
        cells = tuple(types.CellType() for _ in value.__closure__ or ())
        copy = types.FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
        done[id(value)] = numba.njit(boundscheck=True)(copy)
        names |= {name: _jitted(used, step, done) for name, used in global_values(value).items()}
        for cell, used in zip(cells, captured_values(value).values(), strict=True):
            cell.cell_contents = _jitted(used, step, done)
    return done[id(value)]


def _uncompilable_line(step: types.FunctionType, error: Exception) -> str:
    """Return the number, file and text of the user's line that numba's `error` blames for not compiling the step.

    If the error names no line of that file, the step's first line is used.
    """
    path = inspect.getfile(step)
    name = re.escape(path.replace("\\", "/").rpartition("/")[2])
    match = re.search(rf'(?<![\w.-]){name}(?:", line | \(|:)(\d+)', str(error))
    line = int(match[1]) if match else step.__code__.co_firstlineno
    return f"line {line} of {path}: {linecache.getline(path, line).strip()}"

"""This module defines `Strategy`, which wraps a strategy function, and the `strategy` decorator for its settings.

A strategy function is a pure, causal function from bars to a `time × symbol` array of target weights.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.arrays import as_numbers
from strategies.context import NO_ROWS, StrategyCall
from strategies.failures import failure
from strategies.fingerprint import fingerprint
from strategies.parameters import parameter_type, read_value
from strategies.return_values import plan_of, with_symbol_signals_as_rows
from strategies.stepping.signals import PerBar
from strategies.targets import Plan

F = TypeVar("F", bound=Callable[..., Any])
Explain = Callable[..., Mapping[str, Any]]
Reasons = Callable[..., tuple[str, str]]


def strategy(
    *,
    band: float = 0.0,
    explain: Explain | None = None,
    reasons: Reasons | None = None,
    needs: str = "",
    short: bool = False,
) -> Callable[[F], F]:
    """Attach settings to a strategy function, which stays a plain function.

    band: Trade a symbol only when its weight is off by more than this fraction of its target.
    explain: A function that takes the strategy's arguments and returns `{name: one number per symbol}`: the figures
        behind the last row's targets, which `signals` shows. A `time × symbol` figure is also drawn by `plot`.
    reasons: A function that takes the strategy's parameters and returns two texts: why it enters, and why it exits.
    needs: How much history the strategy needs, such as "200 bars". The error for too short a history quotes this.
    short: Allow negative targets without `--short`.
    """
    if not 0 <= band < math.inf:
        raise InputError(f"band must be a fraction of the target, 0 or more, not {band!r}.")

    def attach(function: F) -> F:
        """Store the decorator's settings on the function, where `Strategy.of` finds them."""
        function.__dict__["strategy_options"] = {
            "band": band,
            "explainer": explain,
            "reasons": reasons,
            "needs": needs,
            "short": short,
        }
        return function

    return attach


@dataclass(frozen=True, eq=False)
class Strategy:
    """A strategy function with its name, its settings and a value for each parameter."""

    name: str
    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    types: Mapping[str, Any] = field(default_factory=dict)  # each parameter's type, or None where that is unknown
    band: float = 0.0  # this field and the next four are set by the `strategy` decorator, which describes them
    explainer: Explain | None = None
    reasons: Reasons | None = None
    needs: str = ""
    short: bool = False
    buy_once: bool = False  # a symbol's weight is a share of the starting cash, spent once and never resized
    built_in: bool = False
    source: str = ""  # a digest of the text of `files`; empty unless the strategy was loaded from a file
    files: tuple[Path, ...] = ()  # the strategy's file, and the user's modules that the file imports
    reload: Callable[[], Callable[..., Any]] | None = None  # runs the file again and returns the new function

    @classmethod
    def of(cls, function: Callable[..., Any], name: str | None = None, **details: Any) -> Strategy:
        """Wrap a function as a `Strategy`. Every argument after the bars becomes a parameter, set to its default.

        `details` are values for the other fields, such as `source` and `files`.
        """
        unwrapped = function.func if isinstance(function, functools.partial) else function
        name = name or getattr(unwrapped, "__name__", type(unwrapped).__name__)
        arguments = list(inspect.signature(function).parameters.values())
        if not arguments:
            raise InputError(f"{name} must take the bars as its first argument.")
        keywords = [each for each in arguments[1:] if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        parameters = {each.name: each.default for each in keywords}
        types = {each.name: parameter_type(each) for each in keywords}
        return cls(name, function, parameters, types, **getattr(unwrapped, "strategy_options", {}), **details)

    @property
    def fingerprint(self) -> str:
        """Return what identifies this strategy's code in the trial log and the trade log.

        This is empty for a built-in strategy, whose name is enough. A strategy from a file is identified by the text of
        the file and of the user's modules that it imports. That text covers all its closures and helpers, and unlike
        bytecode it stays the same under the next version of Python.
        """
        return "" if self.built_in else self.source or fingerprint(self.function).digest

    def set(self, values: Mapping[str, Any]) -> Strategy:
        """Return a copy with these parameter values, each converted to its parameter's type.

        A name that is not one of the strategy's parameters raises `InputError`.
        """
        if not values:
            return self
        return replace(self, parameters={**self.parameters, **{name: self.read(name, values[name]) for name in values}})

    def offer(self, values: Mapping[str, Any]) -> Strategy:
        """Return a copy with those of `values` that the strategy has parameters for. Other names and None are ignored.

        A run passes its seed and its costs in this way, because a strategy may have no use for them.
        """
        return self.set(
            {name: value for name, value in values.items() if name in self.parameters and value is not None}
        )

    def read(self, name: str, value: Any) -> Any:
        """Convert `value`, which may be text from the command line, to the type of the parameter called `name`."""
        if name not in self.types:
            raise unknown_name_error(f"{self.name} parameter", name, self.types)
        return read_value(f"{self.name}: {name}", self.types[name], value)

    def plan(self, bars: Bars) -> Plan:
        """Run the strategy on `bars` with its current parameters, and return the checked `Plan` for the engine."""
        with self.planning(bars) as plan:
            return plan(self.parameters)

    @contextlib.contextmanager
    def planning(self, bars: Bars) -> Iterator[Callable[[Mapping[str, Any]], Plan]]:
        """Yield a function that runs the strategy on `bars` with the parameters given to it, and returns the `Plan`.

        A sweep calls that function for one candidate after another, and so sets up the strategy's context only once.
        """

        def plan(parameters: Mapping[str, Any]) -> Plan:
            """Run the strategy with these parameters, and return its `Plan` with only this run's rebalance rows."""
            call.rebalance_rows = NO_ROWS
            answer = self._call(self.function, bars, parameters)
            if type(answer) is PerBar and len(bars) == len(bars.symbols) > 1:
                with StrategyCall(bars.head(len(bars) - 1), is_file=bool(self.source)) as shorter:
                    shorter_answer = self._call(self.function, shorter.bars, parameters)
                answer = with_symbol_signals_as_rows(answer, shorter_answer, len(bars.symbols))
            return plan_of(answer, call, self.name)

        with StrategyCall(bars, is_file=bool(self.source)) as call:
            yield plan

    def call(self, bars: Bars) -> Any:
        """Run the function on `bars` and return its result unchecked. This is for functions that return a forecast."""
        with StrategyCall(bars, is_file=bool(self.source)):
            return self._call(self.function, bars, self.parameters)

    def explain(self, bars: Bars) -> dict[str, Matrix]:
        """Return the figures behind the last row, such as a forecast or a trigger level, as one array for each name.

        Each array has one number per symbol.
        """
        return {name: values[-1] if values.ndim == 2 else values for name, values in self.figures(bars).items()}

    def reason_texts(self) -> tuple[str, str] | None:
        """Return the strategy's own texts for why it enters and why it exits, or None if it has none."""
        if self.reasons is None:
            return None
        try:
            entering, leaving = self.reasons(**self.parameters)
        except Exception as error:
            raise InputError(f"{self.name}: reasons must take its parameters and give two texts ({error}).") from None
        return str(entering), str(leaving)

    def figures(self, bars: Bars) -> dict[str, Matrix]:
        """Run the strategy's `explain` function, if it has one, and return the figures by name.

        Each figure is either one number per symbol, for the last row, or a whole `time × symbol` array.
        """
        if self.explainer is None:
            return {}
        with StrategyCall(bars, is_file=bool(self.source)):
            figures = self._call(self.explainer, bars, self.parameters)
        rule = f"{self.name} must explain itself in real numbers"
        return {name: as_numbers(values, rule) for name, values in figures.items()}

    @functools.cached_property
    def _unset_parameters(self) -> list[str]:
        """Return the names of the parameters that have no default and have not been given a value."""
        return [name for name, value in self.parameters.items() if value is inspect.Parameter.empty]

    def _call(self, function: Callable[..., Any], bars: Bars, parameters: Mapping[str, Any]) -> Any:
        """Call the strategy's function, or its `explain` function, with the bars and the parameters.

        An exception in a user's code becomes an `InputError` that shows the user's line. A parameter without a value is
        an `InputError` too.
        """
        for name in self._unset_parameters:
            if parameters[name] is inspect.Parameter.empty:
                raise InputError(f"{self.name} has no default for {name}: give one with --set {name}=VALUE.")
        try:
            return function(bars, **parameters)
        except (Exception, SystemExit) as error:
            if self.built_in:
                raise
            unwrapped = inspect.unwrap(getattr(function, "func", function))
            path = unwrapped.__code__.co_filename if hasattr(unwrapped, "__code__") else ""
            raise failure(self.name, error, path) from error

"""What a strategy is: a pure, causal function from bars to a `time × symbol` array of target weights."""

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
from sinnbot_runtime.errors import InputError, unknown
from strategies.answers import plan_of
from strategies.arrays import as_numbers
from strategies.context import NO_ROWS, StrategyCall
from strategies.failures import failure
from strategies.fingerprint import fingerprint
from strategies.parameters import read_value, type_of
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

    band: trade only when a weight is off by more than this fraction of its target.
    explain: takes the strategy's arguments, and gives `{name: one number per symbol}` behind the last row.
        A `time × symbol` array in its place is also drawn by `plot`.
    reasons: takes the strategy's parameters, and gives the words for why it enters and why it leaves.
    needs: how much history it takes, for the message when there is too little.
    short: it sells short by its nature, so an account allows that without being told.
    """
    if not 0 <= band < math.inf:
        raise InputError(f"band must be a fraction of the target, 0 or more, not {band!r}.")

    def attach(function: F) -> F:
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
    types: Mapping[str, Any] = field(default_factory=dict)
    band: float = 0.0
    explainer: Explain | None = None
    reasons: Reasons | None = None
    needs: str = ""
    short: bool = False
    buy_once: bool = False  # a symbol's weight is a share of the starting cash, spent once and never resized
    built_in: bool = False
    source: str = ""  # a digest of its `files`
    files: tuple[Path, ...] = ()  # the one it was loaded from, and the user's modules that this imports
    reload: Callable[[], Callable[..., Any]] | None = None  # gives the function again, from a new run of that file

    @classmethod
    def of(cls, function: Callable[..., Any], name: str | None = None, **details: Any) -> Strategy:
        inner = function.func if isinstance(function, functools.partial) else function
        name = name or getattr(inner, "__name__", type(inner).__name__)
        arguments = list(inspect.signature(function).parameters.values())
        if not arguments:
            raise InputError(f"{name} must take the bars as its first argument.")
        keywords = [each for each in arguments[1:] if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        parameters = {each.name: each.default for each in keywords}
        types = {each.name: type_of(each) for each in keywords}
        return cls(name, function, parameters, types, **getattr(inner, "strategy_options", {}), **details)

    @property
    def fingerprint(self) -> str:
        """What identifies this strategy's code in the trial log and the trade log. A built-in one needs only its name.

        A file is identified by its text and that of the user's modules that it imports. Those make all its closures
        and helpers, and unlike bytecode they stay the same under the next version of Python.
        """
        return "" if self.built_in else self.source or fingerprint(self.function).digest

    def set(self, values: Mapping[str, Any]) -> Strategy:
        """The same strategy with other parameters. Text is read as the parameter's annotation says."""
        if not values:
            return self
        return replace(self, parameters={**self.parameters, **{name: self.read(name, values[name]) for name in values}})

    def offer(self, values: Mapping[str, Any]) -> Strategy:
        """Like `set`, for values that the run knows (its seed, its costs) and a strategy may have no use for."""
        return self.set(
            {name: value for name, value in values.items() if name in self.parameters and value is not None}
        )

    def read(self, name: str, value: Any) -> Any:
        """`value` as the type that parameter `name` has."""
        if name not in self.types:
            raise unknown(f"{self.name} parameter", name, self.types)
        return read_value(f"{self.name}: {name}", self.types[name], value)

    def plan(self, bars: Bars) -> Plan:
        with self.planning(bars) as plan:
            return plan(self.parameters)

    @contextlib.contextmanager
    def planning(self, bars: Bars) -> Iterator[Callable[[Mapping[str, Any]], Plan]]:
        """Gives a function from parameters to a plan, for a sweep to call with one candidate after another."""

        def plan(parameters: Mapping[str, Any]) -> Plan:
            call.rebalance_rows = NO_ROWS
            return plan_of(self._call(self.function, bars, parameters), call, self.name)

        with StrategyCall(bars, is_file=bool(self.source)) as call:
            yield plan

    def call(self, bars: Bars) -> Any:
        """Whatever the function returns, unchecked. An error in a user's code names its line."""
        with StrategyCall(bars, is_file=bool(self.source)):
            return self._call(self.function, bars, self.parameters)

    def explain(self, bars: Bars) -> dict[str, Matrix]:
        """The figures behind the last row, such as a forecast or a trigger level: `{name: one per symbol}`."""
        return {name: values[-1] if values.ndim == 2 else values for name, values in self.figures(bars).items()}

    def reason_words(self) -> tuple[str, str] | None:
        """Why it enters and why it leaves, if it has words of its own."""
        if self.reasons is None:
            return None
        try:
            entering, leaving = self.reasons(**self.parameters)
        except Exception as error:
            raise InputError(f"{self.name}: reasons must take its parameters and give two texts ({error}).") from None
        return str(entering), str(leaving)

    def figures(self, bars: Bars) -> dict[str, Matrix]:
        """As its `explain` gives them: each for the last row, or for every row."""
        if self.explainer is None:
            return {}
        with StrategyCall(bars, is_file=bool(self.source)):
            figures = self._call(self.explainer, bars, self.parameters)
        rule = f"{self.name} must explain itself in real numbers"
        return {name: as_numbers(values, rule) for name, values in figures.items()}

    @functools.cached_property
    def _without_defaults(self) -> list[str]:
        return [name for name, value in self.parameters.items() if value is inspect.Parameter.empty]

    def _call(self, function: Callable[..., Any], bars: Bars, parameters: Mapping[str, Any]) -> Any:
        for name in self._without_defaults:
            if parameters[name] is inspect.Parameter.empty:
                raise InputError(f"{self.name} has no default for {name}: give one with --set {name}=VALUE.")
        try:
            return function(bars, **parameters)
        except (Exception, SystemExit) as error:
            if self.built_in:
                raise
            inner = inspect.unwrap(getattr(function, "func", function))
            raise failure(self.name, error, getattr(getattr(inner, "__code__", None), "co_filename", "")) from error

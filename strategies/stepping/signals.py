"""This module defines `per_bar`, and the values that a step function reads on each bar."""

import keyword
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from data.bars import Matrix
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.wording import named_values
from strategies.fingerprint import Fingerprint

PRICES = ("open", "high", "low", "close", "volume")  # the fields that every `bar` has
STEP_CLOSE = "bar.close"  # the label of the total-return close that a step saw, where it is shown beside the signals


class StepPosition(NamedTuple):
    """The `position` that a step function is given: its holding in one symbol.

    Prices are in the units of `bars.close`.
    """

    shares: float  # negative if short
    entry_price: float  # the average price of entry; 0 with no position
    last_fill_price: float
    entries: int  # the number of orders that have opened the position or added to it
    bars_held: int  # 0 at the close of the bar of entry
    best_price: float  # the highest price since the entry, or the lowest if short; 0 with no position
    value: float  # what the shares are worth at this close; negative if short
    weight: float  # that value as a share of the account's equity

    def __bool__(self) -> bool:
        """Return whether any shares are held, so that `if position:` works. A plain tuple would always be true."""
        return self.shares != 0


class StepAccount(NamedTuple):
    """The `account` that a step function is given. It is the same for every symbol at one close."""

    equity: float
    cash: float
    open_positions: int


@dataclass(frozen=True, eq=False)
class PerBar:
    """What `per_bar` returns: a step function, and its signals by name. The signals have not been checked yet."""

    step: types.FunctionType
    named: Mapping[str, Any]


def per_bar(step: Callable[[Any, Any, Any], Any], /, **named: Any) -> PerBar:
    """Have `step(bar, position, account)` called at each close for each symbol, and the order that it returns placed.

    Return the result from your strategy in place of target weights. Each keyword is a signal: a `time × symbol` array
    or a number. The step reads the current value as an attribute of `bar`, so `trend=...` becomes `bar.trend`. The step
    returns `buy(...)`, `sell(...)`, `flatten()`, `move_stops(...)` or None.
    """
    if not isinstance(step, types.FunctionType) or step.__code__.co_argcount - len(step.__defaults__ or ()) > 3:
        raise InputError("per_bar needs a plain function, step(bar, position, account), and then signals by name.")
    for name in named:
        if name in PRICES or name.startswith("_") or keyword.iskeyword(name) or not name.isidentifier():
            raise InputError(f"per_bar cannot name a signal {name!r}. A bar already has {', '.join(PRICES)}.")
    return PerBar(step, named)


@dataclass(frozen=True, eq=False)
class Signals:
    """A per-bar strategy's step function and signals, checked and packed into the arrays that the engine reads."""

    strategy: str  # the strategy's name, for error messages
    step: types.FunctionType
    fingerprint: Fingerprint  # the step's fingerprint at the moment when the strategy returned it
    fields: tuple[tuple[str, type], ...]  # each signal's name and type (float, int or bool): `arrays`, then `numbers`
    arrays: Matrix  # the signals that vary, as `signal × symbol × time`
    numbers: tuple[float, ...]  # the signals that are one number for all bars

    def at(self, row: int) -> dict[str, Matrix]:
        """Return the values of the array signals on one row, as `{signal's name: one value per symbol}`."""
        return {name: values[:, row] for (name, _), values in zip(self.fields, self.arrays, strict=False)}

    def describe(self, symbol: int, row: int, close: float) -> str:
        """Return what the step saw for one symbol and row as text, such as "rsi 4.213, top 98.1, bar.close 97.5".

        Trade lists show this as an order's reason. The step's `close` is included because the signals are in
        total-return prices, whereas a fill's price is as traded. The text is empty if there are no array signals.
        """
        named = zip(self.fields, self.arrays[:, symbol, row].tolist(), strict=False)
        seen = {name: kind(value) for (name, kind), value in named}
        return named_values(seen | {STEP_CLOSE: close}) if seen else ""

    def never_ready(self) -> list[str]:
        """Return the names of the array signals that are NaN everywhere, and so keep the step from being called."""
        return [name for (name, _), values in zip(self.fields, self.arrays, strict=False) if np.isnan(values).all()]

    def readiness(self) -> Matrix:
        """Return a `time × symbol` array that is 1 where the step may be called, and NaN while its signals warm up.

        A symbol is ready from the first row by which each of its array signals has had a number.
        """
        _, symbols, rows = self.arrays.shape
        ready = np.ones((symbols, rows))
        missing = np.isnan(self.arrays)
        first_numbers = np.where(missing.all(axis=2), rows, missing.argmin(axis=2))
        for symbol, row in enumerate(first_numbers.max(axis=0, initial=0).tolist()):
            ready[symbol, :row] = np.nan
        return ready.T

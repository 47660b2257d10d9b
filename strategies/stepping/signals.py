"""`per_bar`: a step function, with the signals that it reads on each bar."""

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
STEP_CLOSE = "bar.close"  # what the close is called beside signals, whose units it has


class Position(NamedTuple):
    """What `step` sees of one symbol's holding. Prices are in the units of `bars.close`."""

    shares: float  # negative if short
    entry_price: float  # on average; 0 with no position
    last_fill_price: float
    entries: int  # the orders that have opened or added to it
    bars_held: int  # 0 at the close of the bar of entry
    best_price: float  # since the entry: the highest, or if short the lowest; 0 with no position

    def __bool__(self) -> bool:
        """So that `if position:` means what it reads as. Any other tuple with fields is always true."""
        return self.shares != 0


class Account(NamedTuple):
    """What `step` sees of the account, the same for every symbol at one close."""

    equity: float
    cash: float
    open_positions: int


@dataclass(frozen=True, eq=False)
class PerBar:
    """As the strategy returned it, and not yet checked."""

    step: types.FunctionType
    named: Mapping[str, Any]


def per_bar(step: Callable[[Any, Any, Any], Any], /, **named: Any) -> PerBar:
    """Have `step(bar, position, account)` called at each close for each symbol, and its order placed.

    Each keyword is a `time × symbol` array or a number, and `bar` has its value under that name.
    """
    if not isinstance(step, types.FunctionType) or step.__code__.co_argcount - len(step.__defaults__ or ()) > 3:
        raise InputError("per_bar needs a plain function, step(bar, position, account), and then signals by name.")
    for name in named:
        if name in PRICES or name.startswith("_") or keyword.iskeyword(name) or not name.isidentifier():
            raise InputError(f"per_bar cannot name a signal {name!r}. A bar already has {', '.join(PRICES)}.")
    return PerBar(step, named)


@dataclass(frozen=True, eq=False)
class Signals:
    """A `PerBar` in the form that an account runs."""

    strategy: str  # its name
    step: types.FunctionType
    fingerprint: Fingerprint  # of the step, when the strategy returned it
    fields: tuple[tuple[str, type], ...]  # of `bar` after its prices, each float, int or bool: arrays, then numbers
    arrays: Matrix  # `array × symbol × time`
    numbers: tuple[float, ...]

    def at(self, row: int) -> dict[str, Matrix]:
        """Each named array's values on a row, by symbol."""
        return {name: values[:, row] for (name, _), values in zip(self.fields, self.arrays, strict=False)}

    def describe(self, symbol: int, row: int, close: float) -> str:
        """Such as "rsi 4.213, top 98.1, bar.close 97.5". The close is there because a fill's is in other units."""
        named = zip(self.fields, self.arrays[:, symbol, row].tolist(), strict=False)
        seen = {name: kind(value) for (name, kind), value in named}
        return named_values(seen | {STEP_CLOSE: close}) if seen else ""

    def never_ready(self) -> list[str]:
        """The arrays that have no number at all."""
        return [name for (name, _), values in zip(self.fields, self.arrays, strict=False) if np.isnan(values).all()]

    def readiness(self) -> Matrix:
        """`time × symbol`: 1 from the row by which each array has had a number, and NaN before."""
        _, symbols, rows = self.arrays.shape
        ready = np.ones((symbols, rows))
        if len(self.arrays):
            missing = np.isnan(self.arrays)
            first = np.where(missing.all(axis=2), rows, missing.argmin(axis=2)).max(axis=0)
            for symbol, row in enumerate(first.tolist()):
                ready[symbol, :row] = np.nan
        return ready.T

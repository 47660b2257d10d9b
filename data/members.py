"""Members by date: who was in an index, or on a watch list, on each day."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.columns import symbol_key
from data.history import TIME, Times
from data.times import session_dates


class Spell(NamedTuple):
    """One unbroken time as a member."""

    symbol: str  # as the list writes it
    start: np.datetime64  # the first day in
    end: np.datetime64  # the first day out; far in the future if there is none


@dataclass(frozen=True)
class Members:
    """A list of members, which can answer for any times and symbols."""

    source: str
    spells: tuple[Spell, ...]

    def at(self, times: Times | pd.DatetimeIndex, symbols: Sequence[str]) -> NDArray[np.bool_]:
        """`time × symbol`, for rising times. An intraday bar goes by the date of its session."""
        days = session_dates(np.asarray(times, dtype=TIME))
        columns: dict[str, list[int]] = {}
        for j, symbol in enumerate(symbols):
            columns.setdefault(symbol_key(symbol), []).append(j)
        members = np.zeros((len(days), len(symbols)), dtype=bool, order="F")
        for symbol, start, end in self.spells:
            members[days.searchsorted(start) : days.searchsorted(end), columns.get(symbol_key(symbol), [])] = True
        return members

    def without_prices(self, times: Times | pd.DatetimeIndex, symbols: Sequence[str]) -> list[str]:
        """Those who were members between the first and last of `times`, and are not among `symbols`."""
        first, last = session_dates(np.asarray(times, dtype=TIME))[[0, -1]]
        priced = set(map(symbol_key, symbols))
        listed = {symbol_key(symbol): symbol for symbol, start, end in self.spells if start <= last and first < end}
        return sorted(symbol for key, symbol in listed.items() if key not in priced)


MembersSource = str | os.PathLike[str] | pd.DataFrame | Members


def __getattr__(name: str) -> Any:
    """Forward the names that have moved to `data.readers.members`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module("data.readers.members"), name)

"""This module defines `Members`, which says who was in an index or on a watch list on each day."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from data.columns import symbol_key
from data.feeds import Source
from data.history import TIME, Mask
from data.times import session_dates


class Spell(NamedTuple):
    """One symbol's unbroken stay as a member."""

    symbol: str  # as the list writes it
    start: np.datetime64  # the first day as a member
    end: np.datetime64  # the first day that it is no member; far in the future if it still is one


@dataclass(frozen=True)
class Members:
    """A list of members by date, which can be applied to any times and symbols."""

    source: str
    spells: tuple[Spell, ...]

    def at(self, times: ArrayLike, symbols: Sequence[str]) -> Mask:
        """Return a `time × symbol` mask of the members at some rising times.

        An intraday bar goes by its session's date.
        """
        days = session_dates(np.asarray(times, dtype=TIME))
        columns = defaultdict(list)
        for j, symbol in enumerate(symbols):
            columns[symbol_key(symbol)].append(j)
        members = np.zeros((len(days), len(symbols)), dtype=bool, order="F")
        for symbol, start, end in self.spells:
            members[days.searchsorted(start) : days.searchsorted(end), columns[symbol_key(symbol)]] = True
        return members

    def without_prices(self, times: ArrayLike, symbols: Sequence[str]) -> list[str]:
        """Return the members between the first and last of `times` that are not among the loaded `symbols`."""
        first, last = session_dates(np.asarray(times, dtype=TIME))[[0, -1]]
        priced = set(map(symbol_key, symbols))
        listed = {symbol_key(symbol): symbol for symbol, start, end in self.spells if start <= last and first < end}
        return sorted(symbol for key, symbol in listed.items() if key not in priced)


MembersSource = Source | pd.DataFrame | Members

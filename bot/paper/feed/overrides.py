"""What users have stated with `paper correct` overrides the sources. This module works that out for each symbol."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bot.paper.feed.interface import Histories
from bot.paper.store.rows import ManualAdjustment
from data.bars import Bars
from data.quality.restatement import is_same_symbol

# Each use of `paper correct`, oldest first, with the time of the newest bar when it was applied, or None until it is.
AdjustmentHistory = Sequence[tuple[ManualAdjustment, str | None]]


@dataclass
class SymbolOverrides:
    """What the user has stated about one symbol's bars."""

    events: list[ManualAdjustment] = field(default_factory=list)  # splits and dividends that overrule the source
    confirmed_until: str = "1000-01-01"  # The user has confirmed the source's bars up to this time, with any jumps.
    is_trusted: bool = False  # Compare the symbol from its first bar now, and doubt nothing in the source's copy.


def overrides_by_symbol(adjustments: AdjustmentHistory, symbols: Iterable[str]) -> Mapping[str, SymbolOverrides]:
    """Sort the uses of `paper correct` by symbol. One that names no symbol holds for all `symbols`.

    The result has an entry for any symbol that is looked up.
    """
    result: Mapping[str, SymbolOverrides] = defaultdict(SymbolOverrides)
    for adjustment, applied in adjustments:
        for symbol in _names_of(adjustment.symbol, adjustments) if adjustment.symbol else symbols:
            overrides = result[symbol]
            if adjustment.kind in ("split", "dividend"):
                overrides.events.append(adjustment)
            if not applied and adjustment.kind in ("split", "dividend", "source"):
                overrides.is_trusted = True
            elif applied and adjustment.kind == "source":
                overrides.confirmed_until = applied
    return result


def with_former_symbols(fresh: Histories, former: Histories, seen: Bars, adjustments: AdjustmentHistory) -> Histories:
    """Return the `fresh` copies of the traded symbols, with a copy of each dropped symbol that may need correcting.

    `former` has the dropped symbols that their sources still give. A renamed symbol's bars up to its rename are in the
    copy under its new name. A symbol that no source has gets the bars `seen` so far, so that a stated event can be
    added to them.
    """
    copies = former | fresh
    for old, new, renamed_at in _renames(adjustments):
        copy = next((each for name, each in copies.items() if name.upper() == new), None)
        if copy and old not in fresh and is_same_symbol(seen.history(old), copy):
            copies[old] = copy.until(np.datetime64(renamed_at))
    for adjustment, applied in adjustments:
        if adjustment.symbol and not applied:
            copies |= {name: seen.history(name) for name in _names_of(adjustment.symbol, adjustments) - copies.keys()}
    return copies


def _renames(adjustments: AdjustmentHistory) -> list[tuple[str, str, str]]:
    """Return each applied rename, newest first: the old name, the new one in capitals, and the newest bar then."""
    return [
        (str(each.symbol), each.new_symbol.upper(), applied)
        for each, applied in reversed(adjustments)
        if each.new_symbol and applied
    ]


def _names_of(symbol: str, adjustments: AdjustmentHistory) -> set[str]:
    """Return the symbol and the names that it had before it was renamed."""
    names = {symbol}
    for old, new, _ in _renames(adjustments):
        if new in map(str.upper, names):
            names.add(old)
    return names

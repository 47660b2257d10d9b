"""What users have stated with `paper correct`, as it bears on the bars that are taken in."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bot.paper.feed.ingest import IngestContext
from bot.paper.store.rows import Statement
from data.bars import Bars
from data.history import History
from data.quality.restatement import is_same_symbol

Statements = Sequence[tuple[Statement, str | None]]  # each with the time of the newest bar when it was applied


def hearsay_of(
    statements: Statements, symbols: list[str], is_next: Callable[[np.datetime64, np.datetime64], bool], is_live: bool
) -> IngestContext:
    events: dict[str, list[Statement]] = {}
    vouched: dict[str, str] = {}
    in_full = []
    for statement, applied in statements:
        concerned = _names_of(statement.symbol, statements) if statement.symbol else symbols
        if statement.kind in ("split", "dividend"):
            for symbol in concerned:
                events.setdefault(symbol, []).append(statement)
        if not applied and statement.kind in ("split", "dividend", "source"):
            in_full += concerned
        elif applied and statement.kind == "source":
            vouched |= dict.fromkeys(concerned, applied)
    return IngestContext(is_next, is_live, events, vouched, in_full)


def with_former_symbols(
    fresh: Mapping[str, History], former: Mapping[str, History], seen: Bars, statements: Statements
) -> dict[str, History]:
    """The copies to compare with the bars held, also for symbols that are no longer traded.

    A renamed symbol's past is in the copy under its new name. A symbol that no source has can still get a stated event.
    """
    copies = {**former, **fresh}
    for old, new in reversed(_renames(statements)):
        copy = next((each for name, each in copies.items() if name.upper() == new.upper()), None)
        if copy and old not in fresh and is_same_symbol(seen.history(old), copy):
            copies[old] = copy
    stated = (each.symbol for each, applied in statements if each.symbol and not applied)
    names = {name for symbol in stated for name in _names_of(symbol, statements)}
    return copies | {name: seen.history(name) for name in names - copies.keys()}


def _renames(statements: Statements) -> list[tuple[str, str]]:
    """Return the old and the new name of each rename that has been applied, oldest first."""
    return [(str(each.symbol), each.new_symbol) for each, applied in statements if each.new_symbol and applied]


def _names_of(symbol: str, statements: Statements) -> list[str]:
    """Return the symbol, followed by the names that it had before it was renamed."""
    names = [symbol]
    for old, new in reversed(_renames(statements)):
        if new.upper() in map(str.upper, names):
            names.append(old)
    return names

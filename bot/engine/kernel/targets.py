"""At a bar's close: take in the targets that changed, and refuse those that no account could hold."""

import numpy as np

from bot.engine.kernel.codes import StrategyError
from bot.engine.kernel.records import Book, Floats, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import at, prefetch
from sinnbot_runtime.vectors import LANES, count_alike
from strategies.tolerance import TOLERANCE


@inlined
def find_targets(market: Market, targets: Floats, positions: Records[Position], row: int) -> None:
    """Point each position at the target that stands on this row, or else at its first."""
    for symbol in range(len(positions)):
        position, last = positions[symbol], row
        while last >= 0 and (np.isnan(targets[symbol, last]) or np.isnan(market.close[symbol, last])):
            last -= 1
        position.quiet = False
        position.next_change = last if last >= 0 else _next_change(market, targets, symbol, position.target, row)


@inlined
def read_targets(
    market: Market, targets: Floats, terms: Terms, book: Book, positions: Records[Position], row: int
) -> int:
    """Returns the row of the next change."""
    gross, change = 0.0, targets.shape[1]
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.next_change <= row:
            position.quiet, position.target = False, targets[symbol, position.next_change]
            position.next_change = _next_change(market, targets, symbol, position.target, row)
            soon = symbol * targets.shape[1] + position.next_change + 1  # from slow memory, so asked for well ahead
            prefetch(at(market.open, soon))
            prefetch(at(market.impact, soon))
            prefetch(at(market.volume, soon))
            if np.isinf(position.target):
                book.error, book.error_symbol = StrategyError.INFINITE, symbol
            elif position.target < 0 and not terms.short:
                book.error, book.error_symbol = StrategyError.SHORT, symbol
        change = min(change, position.next_change)
        gross += abs(position.target)
    if gross > terms.gross_limit * (1 + TOLERANCE) and not terms.shares and not book.error:
        _check_gross(market, terms, book, positions, row)
    return int(change)


@inlined
def _next_change(market: Market, targets: Floats, symbol: int, standing: float, after: int) -> int:
    row, end = after + 1, targets.shape[1]
    while row < end:
        if row + LANES <= end:
            alike = count_alike(at(targets, symbol * end + row), standing)
            if alike == LANES:
                row += LANES
                continue
            row += alike
        target = targets[symbol, np.uint64(row)]
        if target != standing and not np.isnan(target) and not np.isnan(market.close[symbol, np.uint64(row)]):
            return row
        row += 1
    return int(end)


@inlined
def _check_gross(market: Market, terms: Terms, book: Book, positions: Records[Position], row: int) -> None:
    """A symbol with no bar could not be given a new target, so its old one is not held against the strategy."""
    gross, largest = 0.0, 0.0
    for symbol in range(len(positions)):
        weight = 0.0 if np.isnan(market.close[symbol, row]) else abs(positions[symbol].target)
        gross += weight
        if weight > largest:
            largest, book.error_symbol = weight, symbol
    if gross > terms.gross_limit * (1 + TOLERANCE):
        book.error = StrategyError.GROSS

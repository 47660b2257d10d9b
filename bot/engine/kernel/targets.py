"""At a bar's close: take in the targets that changed, and refuse those that no account could hold."""

import numpy as np

from bot.engine.kernel.codes import StrategyError
from bot.engine.kernel.records import Book, Floats, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import at, prefetch
from sinnbot_runtime.vectors import LANES, count_alike
from strategies.constants import TOLERANCE
from strategies.targets import last_opinion

LINE = 8  # floats that come from memory together


@inlined
def find_targets(market: Market, targets: Floats, positions: Records[Position], row: int) -> None:
    """Point each position at the target that stands on this row, or else at its first."""
    for symbol in range(len(positions)):
        position, last = positions[symbol], last_opinion(targets, market.close, symbol, row)
        position.quiet = False
        _await(market, targets, position, symbol, last if last >= 0 else _change(targets, symbol, position.target, row))


@inlined
def read_targets(
    market: Market, targets: Floats, terms: Terms, book: Book, positions: Records[Position], row: int
) -> int:
    """Returns the row of the next change."""
    gross, change = 0.0, targets.shape[1]
    for symbol in range(len(positions)):
        position = positions[symbol]
        while position.next_change <= row:
            _take(market, targets, position, symbol)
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
def _take(market: Market, targets: Floats, position: Position, symbol: int) -> None:
    """The change that is due, unless the symbol has no bar there."""
    row = position.next_change + 0  # as a full-sized integer
    if np.isnan(market.close[symbol, row]):
        while row + 1 < targets.shape[1] and np.isnan(market.close[symbol, row + 1]):
            row += 1
        following = _change(targets, symbol, position.target, row)
    else:
        position.quiet, position.target, following = False, targets[symbol, row], position.later_change
    _await(market, targets, position, symbol, following)


@inlined
def _await(market: Market, targets: Floats, position: Position, symbol: int, row: int) -> None:
    """The change after this one is found now too, so that its prices have time to come from slow memory."""
    position.next_change = row
    if row < targets.shape[1]:
        position.later_change = _change(targets, symbol, targets[symbol, np.uint64(row)], row)
        cell = symbol * targets.shape[1] + position.later_change
        if position.later_change > row + 1:
            _prefetch(market, targets, cell)
        elif cell % LINE == 0:  # it changes on every row, and seldom trades
            prefetch(at(targets, cell + LINE))
            prefetch(at(market.close, cell + LINE))
            prefetch(at(market.mark, cell + LINE))


@inlined
def _prefetch(market: Market, targets: Floats, cell: int) -> None:
    for ahead in range(LINE, LANES + 1, LINE):
        prefetch(at(targets, cell + ahead))
        prefetch(at(market.mark, cell + ahead))
    prefetch(at(market.close, cell))
    prefetch(at(market.open, cell + 1))
    prefetch(at(market.impact, cell + 1))
    prefetch(at(market.volume, cell + 1))


@inlined
def _change(targets: Floats, symbol: int, standing: float, after: int) -> int:
    """The first later row with another target, or else the number of rows."""
    row, end, own = after + 1, targets.shape[1], at(targets, symbol * targets.shape[1])
    while row < end and not (own[row] < standing or own[row] > standing):
        alike = count_alike(at(own, row), standing) if row + LANES <= end else 1
        while alike == LANES and row + 2 * LANES <= end:
            row += LANES
            alike = count_alike(at(own, row), standing)
        row += alike
    return row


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

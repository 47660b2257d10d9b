"""At a bar's close: read the targets, apply the risk rules, and size the orders for the next open."""

import numpy as np

from bot.engine.kernel.books import cents, enter, note_cut, round_down, tidy
from bot.engine.kernel.records import Fault, Kind, Reason, Record, Records
from bot.engine.market import Market
from data.bars import Matrix
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import at, prefetch
from strategies.tolerance import TOLERANCE

STRIDE = 16  # rows of targets compared at once


@inlined
def last_opinion(market: Market, targets: Matrix, symbol: int, row: int) -> int:
    """The latest row up to this one with a target that counts, or -1."""
    while row >= 0 and (np.isnan(targets[symbol, row]) or np.isnan(market.close[symbol, row])):
        row -= 1
    return row


@inlined
def next_change(market: Market, targets: Matrix, symbol: int, standing: float, after: int) -> int:
    first, end = after + 1, targets.shape[1]
    while first + STRIDE <= end and not _differs(targets, symbol, first, standing):
        first += STRIDE
    for row in range(np.uint64(first), np.uint64(end)):
        target = targets[symbol, row]
        if target != standing and not np.isnan(target) and not np.isnan(market.close[symbol, row]):
            return np.int64(row)  # type: ignore[return-value]
    return int(targets.shape[1])


@inlined
def _differs(targets: Matrix, symbol: int, first: int, standing: float) -> bool:
    """Without a branch, so that it compiles to a few vector instructions."""
    count = 0
    for i in range(STRIDE):
        target = targets[symbol, np.uint64(first + i)]
        count += (target < standing) | (target > standing)
    return count > 0


@inlined
def read_targets(
    market: Market, targets: Matrix, terms: Record, book: Record, positions: Records, row: int
) -> tuple[float, int]:
    """Take in the targets that changed. Returns their gross weight after the cap, and the row of the next change."""
    gross, capped, change = 0.0, 0.0, targets.shape[1]
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.change <= row:
            position.settled, position.target = False, targets[symbol, position.change]
            position.change = next_change(market, targets, symbol, position.target, row)
            soon = symbol * targets.shape[1] + position.change  # from slow memory, so asked for well ahead
            prefetch(at(market.open, soon + 1))
            if np.isinf(position.target) or (position.target < 0 and not terms.short):
                book.fault = Fault.INFINITE if np.isinf(position.target) else Fault.SHORT
                book.fault_symbol = symbol
        change = min(change, position.change)
        gross += abs(position.target)
    if gross > terms.gross_limit * (1 + TOLERANCE) and not terms.shares and not book.fault:
        _check_gross(market, terms, book, positions, row)
    if terms.max_exposure:
        for symbol in range(len(positions)):
            # In whole trillionths, so that the sum is the same in any order.
            capped += 0.0 if positions[symbol].delisted else np.rint(abs(_capped(positions[symbol], terms)) * 1e12)
    return capped / 1e12, change


@inlined
def _check_gross(market: Market, terms: Record, book: Record, positions: Records, row: int) -> None:
    """A symbol with no bar could not be given a new target, so its old one is not held against the strategy."""
    gross, largest = 0.0, 0.0
    for symbol in range(len(positions)):
        weight = 0.0 if np.isnan(market.close[symbol, row]) else abs(positions[symbol].target)
        gross += weight
        if weight > largest:
            largest, book.fault_symbol = weight, symbol
    if gross > terms.gross_limit * (1 + TOLERANCE):
        book.fault = Fault.GROSS


@inlined
def _capped(position: Record, terms: Record) -> float:
    if terms.max_position:
        return float(min(max(position.target, -terms.max_position), terms.max_position))
    return float(position.target)


@inlined
def check_halt(terms: Record, book: Record, ledger: Records, equity: float, row: int) -> None:
    book.peak = max(book.peak, equity)
    floor = book.peak * (1 - terms.halt_drawdown * (1 - TOLERANCE)) if terms.halt_drawdown else 0.0
    if equity <= floor and not book.halted:
        book.halted = Reason.DRAWDOWN_HALT if equity > 0 else Reason.BANKRUPT
        enter(book, ledger, row, -1, Kind.HALT, book.halted, 0.0, 0.0, 0.0)


@inlined
def size_orders(
    market: Market,
    terms: Record,
    book: Record,
    positions: Records,
    ledger: Records,
    equity: float,
    gross: float,
    row: int,
) -> tuple[bool, bool]:
    """Returns whether there are orders, and whether the next close needs a look even if no target changes."""
    scale = terms.max_exposure / gross if gross > terms.max_exposure else 1.0
    ordered, waiting, everyone = False, False, terms.max_exposure != 0 or book.halted != 0
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.settled and not everyone:
            continue
        watched = False
        locked = position.stopped != 0 and _still_locked(position)
        wanted = 0.0 if locked or book.halted or position.delisted else _capped(position, terms) * scale
        position.wanted, position.order = wanted, 0.0
        if _is_due(market, terms, position, equity, symbol, row):
            price = market.mark[symbol, row]
            goal = np.sign(wanted) * terms.shares if terms.shares else round_down(wanted * equity / 100 / price, terms)
            order = tidy(goal - position.shares)
            if order and (goal == 0 or abs(cents(order, price)) >= terms.min_order):
                position.order = order
                if book.halted or not locked:
                    position.reason = book.halted or Reason.TARGET.value
            elif position.shares:
                position.acted = wanted
            else:
                note_cut(book, position, ledger, row, symbol, Reason.TOO_SMALL, order)
                watched = True
        if position.idle and not position.order and not terms.shares:
            price = market.mark[symbol, row]
            order = round_down(position.idle / 100 / price, terms)
            if order and cents(order, price) >= terms.min_order:
                position.order, position.reason = order, Reason.REINVESTMENT
            else:
                watched = True
        watched |= locked or (terms.watches_holdings != 0 and (position.shares != 0 or position.order != 0))
        position.settled, waiting = not (watched or position.order), waiting or watched
        if position.order:
            ordered = True
            if position.frozen:
                note_cut(book, position, ledger, row, symbol, Reason.FROZEN, position.order)
                position.order = 0.0
    return ordered, waiting


@inlined
def _still_locked(position: Record) -> bool:
    if position.target * position.stopped <= 0 or position.cooldown == 0:
        position.stopped = 0
    position.cooldown -= 1
    return bool(position.stopped)


@inlined
def _is_due(market: Market, terms: Record, position: Record, equity: float, symbol: int, row: int) -> bool:
    wanted = position.wanted
    if wanted == 0 or position.shares == 0:
        return bool(wanted != position.shares)
    if terms.band and not terms.shares:
        held = cents(position.shares, market.mark[symbol, row]) / equity
        return bool(abs(held - wanted) > abs(wanted) * terms.band * (1 + TOLERANCE) or held * wanted < 0)
    return not abs(wanted - position.acted) <= abs(wanted) * TOLERANCE

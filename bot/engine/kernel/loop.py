"""The compiled loop over bars. Where nothing can happen it only values the holdings, many rows at a time."""

from enum import IntEnum

import numpy as np

from bot.engine.kernel.books import accrue, apply_event, book_fill, value
from bot.engine.kernel.fills import fill_orders, run_stops
from bot.engine.kernel.orders import check_halt, last_opinion, next_change, read_targets, size_orders
from bot.engine.kernel.records import Records
from bot.engine.market import Market
from data.bars import Matrix
from sinnbot_runtime.compiling import compiled

MOST_ENTRIES_PER_SYMBOL = 10  # on one bar


class Step(IntEnum):
    """The parts of a bar, in order. A backtest takes them all; a paper account takes them as they fall due."""

    EVENTS = 1  # interest, splits, dividends, delistings
    FILLS = 2  # orders at the open, then stops
    DECISION = 4  # orders for the next open
    ALL = 7


@compiled(nogil=True, allocates=False)
def run(
    market: Market,
    targets: Matrix,
    all_terms: Records,
    books: Records,
    positions: Records,
    ledger: Records,
    buys: Matrix,
    equity: Records,
    row: int,
    end: int,
    steps: int,
    opened: int,
) -> int:
    """Take the steps on each bar from `row` up to `end`, writing equity in cents.

    Returns the row reached, which is short of `end` if the ledger is full or the targets are at fault.
    """
    terms, book, events = all_terms[0], books[0], market.events
    event, change, ordered = 0, row, True
    while events[event].row < row:
        event += 1
    if steps & Step.DECISION:
        for symbol in range(len(positions)):
            position = positions[symbol]
            position.settled, position.change = False, last_opinion(market, targets, symbol, row)
            if position.change < 0:
                position.change = next_change(market, targets, symbol, position.target, row)

    while row < end and book.entries + MOST_ENTRIES_PER_SYMBOL * (len(positions) + 1) <= len(ledger):
        if steps & Step.EVENTS and row > opened and (terms.interest or terms.borrow_fee):
            accrue(market, terms, book, positions, ledger, row)
        while events[event].row == row:
            if steps & Step.EVENTS:
                apply_event(events[event], market, terms, book, positions[events[event].symbol], ledger)
            event += 1
            change = row
        if steps & Step.FILLS:
            if terms.max_volume:
                for symbol in range(len(positions)):
                    positions[symbol].filled = 0.0
            if ordered and fill_orders(market, terms, book, positions, ledger, buys, row):
                change = row
            if terms.has_stops:
                run_stops(market, terms, book, positions, ledger, row)

        last = row if terms.interest else min(change, events[event].row - 1, end - 1)
        value(market, book, positions, equity, row, last)
        if steps & Step.DECISION:
            gross, change = read_targets(market, targets, terms, book, positions, last)
            if book.fault:
                return last
            check_halt(terms, book, ledger, equity[last], last)
            ordered, waiting = size_orders(market, terms, book, positions, ledger, equity[last], gross, last)
            change = last + 1 if waiting else change
        row = last + 1
    return row


@compiled
def take_fill(
    books: Records,
    positions: Records,
    ledger: Records,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """Book a fill that an outside broker made."""
    position = positions[symbol]
    book_fill(books[0], position, ledger, row, symbol, position.reason, shares, price, np.rint(fee * 100))
    position.acted, position.idle = position.wanted, 0.0

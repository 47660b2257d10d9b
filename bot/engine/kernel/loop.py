"""The kernel's entry points. Where nothing can happen, the loop only values the holdings, many rows at a time."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.books import accrue, apply_event, mark_to_market, rebalance_all, tidy
from bot.engine.kernel.costs import cut_to_cash
from bot.engine.kernel.fills import close_order, fill_order, fill_orders, run_stops
from bot.engine.kernel.orders import allot_cash, check_halt, size_orders
from bot.engine.kernel.records import Book, Buy, Entry, Floats, Market, Position, Records, Terms
from bot.engine.kernel.targets import find_targets, read_targets
from sinnbot_runtime.compiling import compiled


class Step(IntEnum):
    """The parts of a bar, in order. A backtest takes them all; a paper account takes them as they fall due."""

    VALUATION = 0  # which every run includes
    EVENTS = 1  # interest, splits, dividends, delistings
    ORDERS = 2
    STOPS = 4
    DECISION = 8  # orders for the next bar
    ALL = 15


@compiled(nogil=True, allocates=False)
def run(
    market: Market,
    targets: Floats,
    rebalance_rows: NDArray[np.int64],
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Records[Position],
    buys: Records[Buy],
    equity: Floats,
    ledger: Records[Entry],
    row: int,
    end: int,
    steps: int,
) -> int:
    """Take the steps on each bar from `row` up to `end`, writing equity in cents.

    Returns the row reached, which is short of `end` if the targets are at fault.
    """
    terms, book, events = all_terms[0], books[0], market.events
    event, change, ordered = 0, row, True
    while events[event].row < row:
        event += 1
    rebalance = 0
    while rebalance < len(rebalance_rows) and rebalance_rows[rebalance] < row:
        rebalance += 1
    if steps & Step.DECISION:
        find_targets(market, targets, positions, row)
    while row < end:
        if steps & Step.EVENTS and book.opened and (terms.interest or terms.borrow_fee):
            accrue(market, terms, book, positions, ledger, row)
        book.opened = True
        while events[event].row == row:
            if steps & Step.EVENTS:
                apply_event(events[event], market, terms, book, positions, ledger)
            event += 1
            change = row
        if steps & Step.ORDERS and ordered and fill_orders(market, terms, book, positions, ledger, buys, row):
            change = row
        if steps & Step.STOPS and terms.has_stops:
            run_stops(market, terms, book, positions, ledger, row)
        rebalance_row = rebalance_rows[rebalance] if rebalance < len(rebalance_rows) else end
        last = row if terms.interest else min(change, rebalance_row, events[event].row - 1, end - 1)
        mark_to_market(market, book, positions, equity, row, last)
        if steps & Step.DECISION:
            change = read_targets(market, targets, terms, book, positions, last)
            if book.error:
                return last
            if last == rebalance_row:
                rebalance_all(positions)
                rebalance += 1
            if terms.buy_once and not book.allotted:
                allot_cash(market, book, positions, last)
            book.allotted = True
            check_halt(terms, book, ledger, equity[last], last)
            ordered, waiting = size_orders(market, terms, book, positions, ledger, equity[last], last)
            if waiting:
                change = last + 1
        row = last + 1
    return row


@compiled(allocates=False)
def book_outside_fill(
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    symbol: int,
    shares: float,
    price: float,
    cut: float,
) -> None:
    """End an order with what an outside broker filled of it. `cut` shares were held back for want of cash."""
    position = positions[symbol]
    # After a reverse split that the broker did not apply, it sells more shares than the books have.
    shares = max(shares, -position.shares)
    position.traded_to = position.wanted
    position.unfinished = shares == 0 or tidy(shares + cut) != position.order.shares
    position.rebalancing &= position.unfinished
    if shares:
        fill_order(books[0], position, ledger, row, symbol, shares, price, 0.0)
    close_order(position.order)


@compiled(allocates=False)
def fund(buys: Records[Buy], cash: float, all_terms: Records[Terms]) -> None:
    """Cut buys that go to an outside broker, as the loop cuts its own."""
    cut_to_cash(buys, len(buys), cash, all_terms[0])

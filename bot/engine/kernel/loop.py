"""The compiled loop over bars. Where nothing can happen it only values the holdings, many rows at a time."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.books import accrue, apply_event, mark_to_market
from bot.engine.kernel.codes import Kind, OrderType
from bot.engine.kernel.fills import fill_orders, run_stops
from bot.engine.kernel.margin import force_sales, move_money, set_aside
from bot.engine.kernel.orders import allot_cash, check_halt, end_of_wait, rebalance_all, size_orders
from bot.engine.kernel.records import Book, Entry, Floats, Flow, Market, Opening, Position, Records, Stepper, Terms
from bot.engine.kernel.steps import begin_bar, expire_orders, take_steps
from bot.engine.kernel.targets import find_targets, read_targets
from bot.engine.kernel.triggers import Moment
from sinnbot_runtime.compiling import compiled

AT_THE_OPEN, AT_THE_CLOSE = 1 << OrderType.MARKET, 1 << OrderType.AT_CLOSE  # sets of types of order, as bits
PRICED = 1 << OrderType.LIMIT | 1 << OrderType.STOP | 1 << OrderType.STOP_LIMIT
FILLS_AT = (AT_THE_OPEN | PRICED, PRICED, AT_THE_CLOSE)  # each `Moment`


class Step(IntEnum):
    """The parts of a bar, in order. A backtest takes them all; a paper account takes them as they fall due."""

    EVENTS = 1  # interest, splits, dividends, delistings
    DUE = 2  # the last decision takes effect: its moved stops hold, and the withdrawal that it sold for may leave
    ORDERS = 4
    STOPS = 8
    FLOWS = 16  # deposits and withdrawals, at the close
    DECISION = 32  # orders for the next bar
    ALL = 63


@compiled(nogil=True, allocates=False)
def run(
    market: Market,
    targets: Floats,
    rebalance_rows: NDArray[np.int64],
    stepper: Stepper | None,
    flows: Records[Flow],
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Records[Position],
    openings: Records[Opening],
    equity: Floats,
    ledger: Records[Entry],
    row: int,
    end: int,
    steps: int,
) -> int:
    """Take the steps on each bar from `row` up to `end`, writing equity in cents.

    Returns the row reached, which is short of `end` if the strategy is at fault. numba compiles this once with a
    `stepper` and once without, each time leaving out what only the other needs.
    """
    terms, book, events = all_terms[0], books[0], market.events
    event = rebalance = flow = 0
    is_due = steps & Step.DUE != 0
    change, types = row, -1  # the next row that needs a decision, and the types of order that may be open
    while events[event].row < row:
        event += 1
    while flows[flow].row < row + (not book.opened):  # the starting cash is the first bar's only deposit
        flow += 1
    while rebalance < len(rebalance_rows) and rebalance_rows[rebalance] < row:
        rebalance += 1
    if stepper is None and steps & Step.DECISION:
        find_targets(market, targets, positions, row)
    while row < end:
        if steps & Step.EVENTS and book.opened and terms.accrues:
            accrue(market, terms, book, positions, ledger, row)
        book.opened = True
        while events[event].row == row:
            position = positions[events[event].symbol]
            if steps & Step.EVENTS:
                apply_event(events[event], market, terms, book, position, ledger)
            if position.shares or events[event].kind != Kind.DIVIDEND:
                change = row
            event += 1
        if stepper is not None and steps & Step.EVENTS:
            begin_bar(market, positions, row, is_due)
        for moment in range(1 if stepper is None else len(FILLS_AT)):
            if steps & Step.ORDERS and types & FILLS_AT[moment]:  # noqa: SIM102
                if fill_orders(market, terms, book, positions, ledger, openings, row, moment):
                    change = row
            if steps & Step.STOPS and (terms.has_stops if stepper is None else moment == Moment.DURING):
                run_stops(market, terms, book, positions, ledger, row)
        if stepper is not None and steps & Step.ORDERS and types:
            expire_orders(market, positions, row)
        rebalance_row = rebalance_rows[rebalance] if rebalance < len(rebalance_rows) else end
        next_look = min(change, rebalance_row, flows[flow].row, end - 1)
        if stepper is not None or terms.interest or book.cash < 0 or book.leaving:
            next_look = row
        last = min(next_look, events[event].row - 1)
        mark_to_market(market, book, positions, equity, row, last)
        book.equity = equity[last]
        if last < next_look:  # it stopped only because an event comes next, so there is nothing to decide
            row, types = last + 1, 0
            continue
        has_flow = flows[flow].row == last
        if steps & Step.FLOWS and (has_flow or book.arriving or book.leaving):
            amount = flows[flow].amount if has_flow else 0.0
            flows[flow].paid = move_money(market, terms, book, positions, ledger, last, amount, is_due)
            equity[last] = book.equity
        flow += has_flow
        if steps & Step.DECISION:
            check_halt(terms, book, ledger, last)
            set_aside(book, book.leaving)
            if stepper is not None:
                types = take_steps(market, stepper, targets, terms, book, positions, ledger, last)
            else:
                change = read_targets(market, targets, terms, book, positions, last)
                if book.error:
                    return last
                if last == rebalance_row:
                    rebalance_all(positions)
                    rebalance += 1
                if terms.buy_once and not book.allotted:
                    allot_cash(market, book, positions, last)
                ordered, waiting = size_orders(market, terms, book, positions, ledger, last)
                types = AT_THE_OPEN if ordered else 0
                if waiting:
                    change = last + 1 if ordered else end_of_wait(market, terms, book, positions, last, change)
            if book.error:
                return last
            if force_sales(market, terms, book, positions, last):
                types, change = types | AT_THE_OPEN, last + 1
            set_aside(book, -book.leaving)
            book.allotted, book.per_bar, book.inflow = True, terms.per_bar, 0.0
        row = last + 1
    return row

"""This is the compiled loop over bars. Where nothing can happen it only values the holdings, many rows at a time."""

from enum import IntEnum

from bot.engine.kernel.books import mark_to_market
from bot.engine.kernel.codes import Kind
from bot.engine.kernel.events import accrue, apply_event
from bot.engine.kernel.fills import fill_orders, run_stops
from bot.engine.kernel.margin import force_sales, move_money, set_aside
from bot.engine.kernel.orders import allot_cash, size_orders
from bot.engine.kernel.records import (
    Book,
    Event,
    Floats,
    Flow,
    Indices,
    Ledger,
    Market,
    Positions,
    Records,
    Stepper,
    Terms,
)
from bot.engine.kernel.risk import check_halt
from bot.engine.kernel.steps import begin_bar, expire_orders, take_steps
from bot.engine.kernel.targets import find_targets, read_rebalances, read_targets
from bot.engine.kernel.triggers import FILLS_AT, Moment
from bot.engine.kernel.wipe_out import check_wipe_out
from sinnbot_runtime.compiling import compiled, inlined

# numba copies such a function into `run` before compiling. With `inlined`, it would first compile the function on
# its own, and so optimise everything that the function calls one more time.
_part_of_run = compiled(inline="always", allocates=False)


class Step(IntEnum):
    """The parts of a bar, in order. A backtest takes them all; a paper account takes them as they fall due."""

    EVENTS = 1  # interest, splits, dividends, delistings
    DUE = 2  # the last decision takes effect: its moved stops hold, and the withdrawal that it sold for may leave
    ORDERS = 4
    STOPS = 8  # and the closing out of an account that is wiped out
    FLOWS = 16  # deposits and withdrawals, at the close
    DECISION = 32  # orders for the next bar
    ALL = 63


@compiled(nogil=True, allocates=False)
def run(
    market: Market,
    targets: Floats,
    rebalance_rows: Indices,
    stepper: Stepper | None,
    flows: Records[Flow],
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Positions,
    queue: Indices,
    equity: Floats,
    ledger: Ledger,
    row: int,
    end: int,
    steps: int,
) -> int:
    """Take an account through the bars from `row` up to `end`, doing on each the parts that the `Step` flags select.

    This is the one loop behind backtests, sweeps and paper accounts. It writes `equity` in cents, and returns the row
    reached, which is short of `end` if the kernel refused a target or an order.

    numba compiles this once with a `stepper` and once without, each time leaving out what only the other needs.
    `all_terms` and `books` hold one record each, because Python passes an array much faster than a single record.
    """
    terms = all_terms[0]
    book = books[0]
    progress = book.progress
    _start(market.events, flows, book, row, steps)
    if stepper is None and steps & Step.DECISION:
        find_targets(market.close, targets, positions, row)
    while row < end:
        if steps & Step.EVENTS:
            _book_events(market, stepper, terms, book, positions, ledger, row, steps)
        book.opened = True
        _trade(market, stepper, terms, book, positions, ledger, queue, row, steps)
        stop = row if stepper is not None else _end_of_quiet_rows(terms, book, flows, row, end)
        last = min(stop, market.events[progress.next_event].row - 1)
        mark_to_market(market.mark, book, positions, equity, row, last)
        row = last + 1
        if last < stop:  # an event comes first, and the close before it needs no decision
            progress.order_types = 0
            continue
        if steps & Step.FLOWS:
            move_money(market.mark, flows, terms, book, positions, ledger, last, steps & Step.DUE != 0)
            equity[last] = book.equity
        if steps & Step.DECISION:
            _decide(market, targets, rebalance_rows, stepper, terms, book, positions, ledger, last)
            if progress.error:
                return last
    return row


@inlined
def _start(events: Records[Event], flows: Records[Flow], book: Book, row: int, steps: int) -> None:
    """Point the account's `progress` at the first event and the first deposit of a run that begins on this row."""
    progress = book.progress
    progress.next_event = progress.next_flow = progress.next_rebalance = 0
    progress.next_decision = row
    progress.order_types = -1 if steps & Step.ORDERS else 0  # all bits or none
    first_event_row = row if steps & Step.EVENTS else row + 1
    while events[progress.next_event].row < first_event_row:
        progress.next_event += 1
    first_flow_row = row if book.opened else row + 1  # the starting cash is the first bar's only deposit
    while flows[progress.next_flow].row < first_flow_row:
        progress.next_flow += 1


@_part_of_run
def _book_events(
    market: Market,
    stepper: Stepper | None,
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    row: int,
    steps: int,
) -> None:
    """Book all that happens before the bar trades: interest, splits, dividends and delistings.

    The `Step` flags in `steps` say whether the last decision's orders and moved stops take effect on this bar.
    """
    progress = book.progress
    if book.opened and terms.accrues:
        accrue(market, terms, book, positions, ledger, row)
    while market.events[progress.next_event].row == row:
        event = market.events[progress.next_event]
        position = positions[event.symbol]
        apply_event(event, market.open, market.mark, terms, book, position, ledger)
        if position.holding.shares or event.kind != Kind.DIVIDEND:
            progress.next_decision = row
        if event.kind == Kind.RELISTING and steps & Step.ORDERS:
            progress.order_types = -1  # all bits, because the reopened order may be of any type
        progress.next_event += 1
    if stepper is not None:
        begin_bar(market.close, positions, row, steps & Step.DUE != 0)


@_part_of_run
def _trade(
    market: Market,
    stepper: Stepper | None,
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    queue: Indices,
    row: int,
    steps: int,
) -> None:
    """Fill the orders and stops that the bar reaches, and close the account out if the bar wipes out its equity.

    A strategy of targets has orders only for the open.
    """
    order_types = book.progress.order_types
    watches = steps & Step.STOPS != 0
    if watches and order_types:
        check_wipe_out(market, terms, book, positions, ledger, row, Moment.OPEN)
    for moment in range(1 if stepper is None else len(FILLS_AT)):
        if order_types & FILLS_AT[moment]:
            fill_orders(market, terms, book, positions, ledger, queue, row, moment)
        if watches and moment == Moment.OPEN:
            check_wipe_out(market, terms, book, positions, ledger, row, Moment.DURING)
        if watches and (terms.has_stops if stepper is None else moment == Moment.DURING):
            run_stops(market, terms, book, positions, ledger, row)
            check_wipe_out(market, terms, book, positions, ledger, row, Moment.CLOSE)
    if stepper is not None and order_types:
        expire_orders(market.close, positions, row)


@inlined
def _end_of_quiet_rows(terms: Terms, book: Book, flows: Records[Flow], row: int, end: int) -> int:
    """Return the first row, from this one on, whose close needs more than a valuation of the holdings."""
    if terms.interest or book.cash < 0 or book.leaving:
        return row
    return min(book.progress.next_decision, flows[book.progress.next_flow].row, end - 1)


@_part_of_run
def _decide(
    market: Market,
    targets: Floats,
    rebalance_rows: Indices,
    stepper: Stepper | None,
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    row: int,
) -> None:
    """Make the orders for the next bar, as if a withdrawal that is being sold for had already left."""
    check_halt(terms, book, ledger, row)
    set_aside(book, book.leaving)
    if stepper is not None:
        take_steps(market, stepper, targets, terms, book, positions, ledger, row)
    else:
        read_targets(market.close, targets, terms, book.progress, positions, row)
        read_rebalances(rebalance_rows, book.progress, positions, row)
        if terms.buy_once and not book.allotted:
            allot_cash(market.mark, book, positions, row)
        size_orders(market, terms, book, positions, ledger, row)
    force_sales(market, terms, book, positions, row)
    set_aside(book, -book.leaving)
    book.allotted = True
    book.per_bar = terms.per_bar
    book.inflow = 0.0

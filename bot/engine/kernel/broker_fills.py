"""Booking what happened outside the loop: a broker's fills, and what an account's owner states."""

from bot.engine.kernel.books import book_fill, close_order, correct, reserve, side_of, tidy
from bot.engine.kernel.codes import OrderType, Reason
from bot.engine.kernel.costs import can_trade
from bot.engine.kernel.events import apply_event, take_back_delisting
from bot.engine.kernel.fills import before_crossing_zero, fill_order
from bot.engine.kernel.funding import cut_to_cash
from bot.engine.kernel.records import (
    Book,
    Event,
    Floats,
    Indices,
    Ledger,
    Market,
    Position,
    Positions,
    Records,
    Terms,
)
from bot.engine.kernel.risk import lock_after_stop
from bot.engine.kernel.steps import expire_orders, take_up_moved_stops
from bot.engine.kernel.triggers import stop_hit
from sinnbot_runtime.compiling import compiled


@compiled(allocates=False)
def book_outside_fill(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Ledger,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    cut: float,
) -> None:
    """Book what an outside broker filled of a symbol's own order. `cut` shares were held back for want of cash."""
    order, holding, standing = position.order, position.holding, position.standing
    take_up_moved_stops(holding)  # a broker has the new levels from the decision on
    if not terms.short:  # after a reverse split that the broker did not apply, it sells more than the books have
        shares = max(shares, -max(holding.shares, 0.0))
    is_done = shares != 0 and tidy(order.filled + shares + cut) == order.shares
    if order.follows_target:
        standing.traded_to = standing.wanted
        standing.unfinished = not is_done
        standing.rebalancing &= standing.unfinished
    while shares:
        part = before_crossing_zero(holding.shares, shares)
        fill_order(terms, book, position, ledger, row, symbol, part, price, 0.0)
        if part * holding.shares > 0 and order.type != OrderType.MARKET:
            position.scratch.entry_level = price
        shares = tidy(shares - part)
    if not terms.per_bar or is_done or abs(order.filled) >= abs(order.shares) > 0:
        close_order(order)


@compiled(allocates=False)
def book_outside_stop(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Ledger,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    reason: Reason,
    level: float,
) -> None:
    """Book what an outside broker filled of the stop that a holding had at `level`."""
    held = position.holding.shares
    if shares * held >= 0:
        return
    take_up_moved_stops(position.holding)
    side = side_of(held)
    direction = side if reason == Reason.TAKE_PROFIT else -side
    if not position.lock.side:  # a fill a little short of the level still means that the level was reached
        lock_after_stop(terms, position, reason, direction * max(direction * level, direction * price))
    shares = -side * min(abs(shares), abs(held))
    book_fill(book, position, ledger, row, symbol, reason, shares, price, 0.0, row)


@compiled(allocates=False)
def end_outside_bar(market: Market, terms: Terms, positions: Positions, row: int, orders_due: bool) -> None:
    """What a bar does whoever fills the orders: it moves the trailing stops, and uses up a day of those that rest."""
    for symbol, position in enumerate(positions):
        holding = position.holding
        take_up_moved_stops(holding)
        came_at_the_close = holding.bars_held == 0 and position.order.type == OrderType.AT_CLOSE
        if holding.shares and can_trade(market.impact, symbol, row) and not (position.lock.side or came_at_the_close):
            _, _, holding.best_price = stop_hit(terms, position, market, symbol, row)
    if terms.per_bar and orders_due:
        expire_orders(market.close, positions, row)


@compiled(allocates=False)
def apply_events(
    events: Records[Event], market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger
) -> None:
    for event in events:
        apply_event(event, market.open, market.mark, terms, book, positions[event.symbol], ledger)


@compiled(allocates=False)
def fund(terms: Terms, positions: Positions, symbols: Indices, cash: float) -> None:
    """Cut buys that go to an outside broker, as the loop cuts its own."""
    cut_to_cash(terms, positions, symbols, cash)


@compiled(allocates=False)
def restate(
    mark: Floats, book: Book, position: Position, ledger: Ledger, row: int, symbol: int, shares: float, price: float
) -> None:
    """Bring a holding to the `shares` that its owner states, paying `price` for the difference."""
    holding = position.holding
    take_back_delisting(book, position, ledger, row, symbol, Reason.STATED, mark[symbol, row])
    if holding.shares == 0:
        holding.entry_price = holding.best_price = price
    correct(book, position, ledger, row, symbol, Reason.STATED, tidy(shares - holding.shares), price)
    position.standing.unfinished = True


@compiled(allocates=False)
def transfer(mark: Floats, book: Book, positions: Positions, ledger: Ledger, row: int, old: int, new: int) -> None:
    """Move a holding, and the cash reserved for it, from the symbol `old` to the symbol `new`."""
    source, heir = positions[old], positions[new]
    take_back_delisting(book, source, ledger, row, old, Reason.STATED, mark[old, row])
    take_back_delisting(book, heir, ledger, row, new, Reason.STATED, mark[new, row])
    shares = source.holding.shares
    if heir.holding.shares == 0:  # the holding keeps its history and its stops. Its shares move through the ledger
        heir.holding = source.holding
        heir.holding.shares = 0.0
        heir.standing.traded_to = source.standing.traded_to
    reserve(book, heir, heir.earmarks.reserved + source.earmarks.reserved)
    reserve(book, source, 0.0)
    source.standing.target = 0.0
    correct(book, source, ledger, row, old, Reason.STATED, -shares, 0.0)
    correct(book, heir, ledger, row, new, Reason.STATED, shares, 0.0)

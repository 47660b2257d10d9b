"""This module books what happened outside the kernel's loop: a broker's fills, and what an account's owner states."""

from bot.engine.kernel.books import book_fill, cancel, close_order, correct, reserve, side_of, tidy
from bot.engine.kernel.codes import OrderType, Reason
from bot.engine.kernel.costs import can_trade
from bot.engine.kernel.events import split_position, take_back_delisting
from bot.engine.kernel.fills import before_crossing_zero, fill_order
from bot.engine.kernel.funding import cut_to_cash
from bot.engine.kernel.records import (
    BarIndex,
    Book,
    Floats,
    Indices,
    Ledger,
    Market,
    Position,
    Positions,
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
    bar: BarIndex,
    shares: float,
    price: float,
    cut: float,
) -> None:
    """Book what an outside broker filled of a symbol's order. `cut` shares were held back for want of cash."""
    order = position.order
    holding = position.holding
    standing = position.standing
    take_up_moved_stops(holding)  # a broker has the new levels from the decision on
    if tidy(order.filled + shares) == order.shares:  # over a split, an order that went out whole only seems to be cut
        cut = 0.0
    if not terms.short:  # after a reverse split that the broker did not apply, it sells more than the books have
        shares = max(shares, -max(holding.shares, 0.0))
    is_done = shares != 0 and tidy(order.filled + shares + cut) == order.shares
    if order.follows_target:
        standing.traded_to = standing.wanted
        standing.unfinished = not is_done
        standing.rebalancing &= standing.unfinished
    while shares:
        part = before_crossing_zero(holding.shares, shares)
        fill_order(terms, book, position, ledger, bar, part, price, 0.0)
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
    bar: BarIndex,
    shares: float,
    price: float,
    reason: Reason,
    level: float,
) -> None:
    """Book what an outside broker filled of a holding's stop or take-profit, which was set at the price `level`."""
    held = position.holding.shares
    if shares * held >= 0:
        return
    take_up_moved_stops(position.holding)
    side = side_of(held)
    direction = side if reason == Reason.TAKE_PROFIT else -side
    if not position.lock.side:  # a fill a little short of the level still means that the level was reached
        lock_after_stop(terms, position, reason, direction * max(direction * level, direction * price))
    shares = -side * min(abs(shares), abs(held))
    book_fill(book, position, ledger, bar, reason, shares, price, 0.0, bar.row)


@compiled(allocates=False)
def end_outside_bar(market: Market, terms: Terms, positions: Positions, row: int, orders_due: bool) -> None:
    """Finish a bar whose orders an outside broker filled: move the trailing stops, and age the resting orders."""
    for symbol, position in enumerate(positions):
        holding = position.holding
        bar = BarIndex(symbol, row)
        take_up_moved_stops(holding)
        came_at_the_close = holding.bars_held == 0 and position.order.type == OrderType.AT_CLOSE
        if holding.shares and can_trade(market.impact, bar) and not (position.lock.side or came_at_the_close):
            _, _, holding.best_price = stop_hit(terms, position, market, bar)
    if terms.per_bar and orders_due:
        expire_orders(market.close, positions, row)


book_outside_split = compiled(allocates=False)(split_position)


@compiled(allocates=False)
def fund(terms: Terms, positions: Positions, symbols: Indices, cash: float) -> None:
    """Cut the buys that go to an outside broker until `cash` cents pay for them. Python cannot call `cut_to_cash`."""
    cut_to_cash(terms, positions, symbols, cash)


@compiled(allocates=False)
def restate(
    mark: Floats, book: Book, position: Position, ledger: Ledger, bar: BarIndex, shares: float, price: float
) -> None:
    """Bring a holding to the `shares` that its owner states, paying `price` for the difference."""
    holding = position.holding
    take_back_delisting(book, position, ledger, bar, Reason.STATED, mark[bar])
    cancel(position.order)  # the order was sized for other shares than these
    if holding.shares == 0:
        holding.entry_price = holding.best_price = price
    correct(book, position, ledger, bar, Reason.STATED, tidy(shares - holding.shares), price)
    position.standing.unfinished = True


@compiled(allocates=False)
def transfer(mark: Floats, book: Book, positions: Positions, ledger: Ledger, old: BarIndex, new: BarIndex) -> None:
    """Move a holding, with its order, lock and reserved cash, from the symbol of `old` to the symbol of `new`."""
    source = positions[old.symbol]
    heir = positions[new.symbol]
    take_back_delisting(book, source, ledger, old, Reason.STATED, mark[old])
    take_back_delisting(book, heir, ledger, new, Reason.STATED, mark[new])
    shares = source.holding.shares
    if heir.holding.shares == 0:  # the holding keeps its history and its stops. Its shares move through the ledger
        heir.holding = source.holding
        heir.holding.shares = 0.0
        heir.order = source.order
        heir.lock = source.lock
        heir.standing.traded_to = source.standing.traded_to
    cancel(source.order)
    reserve(book, heir, heir.earmarks.reserved + source.earmarks.reserved)
    reserve(book, source, 0.0)
    source.standing.target = 0.0
    correct(book, source, ledger, old, Reason.STATED, -shares, 0.0)
    correct(book, heir, ledger, new, Reason.STATED, shares, 0.0)
